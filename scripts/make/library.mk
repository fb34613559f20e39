OBJECTS := $(call gpu_objects,$(filter-out $(NATIVE_ONLY_SOURCES),$(GPU_SOURCES))) \
    $(call cpu_objects,$(CPU_SOURCES)) $(call host_objects,$(HOST_SOURCES))
STATIC_LIBRARY := $(BUILD)/lib/libkiln.a
SHARED_LIBRARY := $(BUILD)/lib/libkiln.so

all: $(SHARED_LIBRARY) $(STATIC_LIBRARY)

# Removing a template changes no object, but must relink.
LINK_INPUTS = $(OBJECTS) $(LIBRARIES) $(LDFLAGS)
$(eval $(call remember,$(BUILD)/flags/LINK_INPUTS,LINK_INPUTS))

$(SHARED_LIBRARY): $(OBJECTS) $(BUILD)/flags/LINK_INPUTS scripts/exports.map
	@echo "  LINK  $@ ($(GPU_DESCRIPTION))"
	$(Q)scripts/compile.sh $@ $(CC) -shared -Wl,--version-script=scripts/exports.map,-z,defs $(LINK_INPUTS)

$(STATIC_LIBRARY): $(OBJECTS) $(BUILD)/flags/LINK_INPUTS
	$(call say,AR)
	$(Q)mkdir -p $(@D) && rm -f $@.tmp && $(AR) rcs $@.tmp $(OBJECTS) && mv $@.tmp $@
