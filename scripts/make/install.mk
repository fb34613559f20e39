## PREFIX: where install puts Kiln
PREFIX ?= /usr/local
## DESTDIR: a folder to stage the installation in
DESTDIR ?=
## DIST: where dist puts the tarball
DIST ?= dist

# Unexpanded and quoted, so that a path may hold any character.
install_script = scripts/install.sh $@ $(call quoted,$(value DESTDIR)) $(call quoted,$(value PREFIX))

.PHONY: install uninstall dist
install: all ## install the libraries, headers, pkg-config and CMake files, and what plug-ins need
	$(Q)$(install_script) $(BUILD)/lib $(VERSION) $(SONAME) $(call quoted,$(strip $(LIBRARIES)))

uninstall: ## remove what install wrote
	$(Q)$(install_script)

dist: ## pack the files that git tracks into a tarball
	$(Q)scripts/dist.sh $(call quoted,$(value DIST)) kiln-$(VERSION)
