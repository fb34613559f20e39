# Every template in templates/optimizers/, or in the user's folder, becomes an optimizer.

## OPTIMIZERS: a folder with more optimizer templates
OPTIMIZERS ?=
## OPTIMIZER_FILTER: build only these optimizers, such as "sgd adam"
OPTIMIZER_FILTER ?= %

optimizer_name = $(basename $(notdir $1))
optimizer_templates := $(foreach template,$(wildcard templates/optimizers/*.m4 $(OPTIMIZERS:%=%/*.m4)), \
    $(if $(filter $(OPTIMIZER_FILTER),$(call optimizer_name,$(template))),$(template)))
OPTIMIZER_NAMES := $(sort $(call optimizer_name,$(optimizer_templates)))

optimizer_generator := $(wildcard scripts/optimizer/*.awk templates/optimizer/*.m4) scripts/optimizer/expand.sh \
    scripts/generate.sh scripts/clean_template.awk templates/kiln.m4
optimizer_kernels = $(foreach type,f32 f16 bf16,$(GEN)/embedding_backward_$1_$(type).$2)
optimizer_files = $(call optimizer_kernels,$1,cu) $(call optimizer_kernels,$1,c) $(GEN)/optimizer_$1.c

# $(call expand_optimizer,NAME,TEMPLATE)
define expand_optimizer
GENERATED += $(optimizer_files)
$(optimizer_files): $(GEN)/.stamps/optimizer_$1 ;
$(GEN)/.stamps/optimizer_$1: $2 $(optimizer_generator) \
    $(if $(filter-out $(wildcard $(optimizer_files)),$(optimizer_files)),FORCE) \
    $(call unless_recorded,$(GEN)/.stamps/optimizer_$1,$2)
	$(Q)scripts/optimizer/expand.sh $2 $(GEN) && $(call record,$(GEN)/.stamps/optimizer_$1,$2)
endef
$(foreach template,$(optimizer_templates), \
    $(eval $(call expand_optimizer,$(call optimizer_name,$(template)),$(template))))

GPU_SOURCES += $(foreach name,$(OPTIMIZER_NAMES),$(call optimizer_kernels,$(name),cu))
CPU_SOURCES += $(foreach name,$(OPTIMIZER_NAMES),$(call optimizer_kernels,$(name),c))
HOST_SOURCES += $(OPTIMIZER_NAMES:%=$(GEN)/optimizer_%.c) $(GEN)/optimizers.c

$(eval $(call generate,optimizers.c,,-DNAMES=$(subst $() ,+,$(OPTIMIZER_NAMES)) optimizer/registry.m4))
FIRST_GENERATED += $(call optimizer_files,$(lastword $(OPTIMIZER_NAMES)))
