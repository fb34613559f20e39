OBJECTS := $(call gpu_objects,$(filter-out $(LEFT_OUT_SOURCES),$(GPU_SOURCES))) \
    $(call cpu_objects,$(CPU_SOURCES)) $(call host_objects,$(HOST_SOURCES))
VERSION := $(shell sed -n 's/.*KILN_VERSION "\(.*\)"/\1/p' include/kiln/runtime.h)
# Before 1.0, a minor version may change the interface.
SONAME := libkiln.so.$(basename $(VERSION))
STATIC_LIBRARY := $(BUILD)/lib/libkiln.a
SHARED_LIBRARY := $(BUILD)/lib/libkiln.so

all: $(SHARED_LIBRARY) $(STATIC_LIBRARY)

# Removing a template changes no object, but must relink.
LINK_INPUTS = $(OBJECTS) $(LIBRARIES) $(LDFLAGS)
$(eval $(call remember,$(BUILD)/flags/LINK_INPUTS,LINK_INPUTS))

$(SHARED_LIBRARY): $(OBJECTS) $(BUILD)/flags/LINK_INPUTS scripts/exports.map
	@echo "  LINK  $@ ($(GPU_DESCRIPTION))"
	$(Q)scripts/compile.sh $@ $(CC) -shared -Wl,--version-script=scripts/exports.map,-z,defs,-soname,$(SONAME) \
	    $(LINK_INPUTS)
	$(Q)ln -sf $(@F) $(@D)/$(SONAME)

$(STATIC_LIBRARY): $(OBJECTS) $(BUILD)/flags/LINK_INPUTS scripts/archive.sh
	$(call say,AR)
	$(Q)scripts/archive.sh $@ $(OBJECTS)
