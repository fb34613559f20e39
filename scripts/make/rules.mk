# How any one file is generated or compiled. Families add their files to these lists.
HOST_SOURCES :=
CPU_SOURCES :=
GPU_SOURCES :=
TEST_SOURCES :=
GENERATED :=
FIRST_GENERATED :=
# GPU sources that need a vendor's compiler, which the emulator and clang-tidy leave out.
NATIVE_ONLY_SOURCES := src/runtime/gpu/runtime.cu src/primitives/gpu/vendor_% tests/harness/gpu_tools.cu

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
.DELETE_ON_ERROR:
.SECONDEXPANSION:

## V: 1 shows each command
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-5s %s\n' $1 $@)

## CFLAGS: optimisation and debugging flags for C
CFLAGS ?= -O2
## WERROR: 1 turns warnings into errors
WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
INCLUDES = -Iinclude -Isrc -I$(GEN) -DKILN_HAS_GPU=$(if $(filter none,$(GPU)),0,1)
# The two -fno flags change no result; without them sqrtf and guarded divisions do not vectorise.
C_COMMAND = $(CC) -std=c11 -D_GNU_SOURCE -fPIC -fvisibility=hidden -fopenmp -fno-math-errno -fno-trapping-math \
    $(WARNINGS) -Wshadow -Werror=double-promotion -Werror=implicit-function-declaration $(INCLUDES) $(CFLAGS)
LIBRARIES = -fopenmp -lm -ldl $(GPU_LIBRARIES)

ISAS := baseline $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c -mbmi2
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512

# $(call add_folder,NAME): src/NAME has host code, kernels for each instruction set in cpu/ and GPU
# kernels in gpu/. tests/NAME has its tests, and tests/reference/NAME* what they compare with.
define add_folder
HOST_SOURCES += $(wildcard src/$1/*.c)
CPU_SOURCES += $(wildcard src/$1/cpu/*.c)
GPU_SOURCES += $(wildcard src/$1/gpu/*.cu)
TEST_SOURCES += $(wildcard tests/$1/*.c tests/reference/$1*.c)
endef

# $(call quoted,TEXT): one shell word.
quoted = '$(subst ','\'',$1)'

# $(call record,FILE,TEXT) is a command that writes the file. $(call unless_recorded,FILE,TEXT) is a
# prerequisite that forces its target if the file holds anything else.
record = mkdir -p $(dir $1) && printf '%s\n' $(call quoted,$2) >$1
differs = $(subst $(strip $1),,$(strip $2))$(subst $(strip $2),,$(strip $1))
unless_recorded = $(if $(call differs,$(file <$1),$2),FORCE)

# $(call remember,FILE,VARIABLE): a file that changes when the variable does, for targets to depend on.
define remember
$1: $$$$(call unless_recorded,$1,$$$$($2))
	@$$(call record,$1,$$($2))
endef

# $(call generate,NAME,TEMPLATE,M4_ARGUMENTS): writes $(GEN)/NAME; see scripts/generate.sh. The stamp
# records how m4 last ran, since an output that stays the same keeps its date.
skeleton_of = $(lastword $(filter %.m4,$2))$(suffix $1)
define generate
GENERATED += $(GEN)/$1
FIRST_GENERATED += $(if $(filter $(call skeleton_of,$1,$3),$(skeletons)),,$(GEN)/$1)
skeletons += $(call skeleton_of,$1,$3)
$(GEN)/$1: $(GEN)/.stamps/$1 ;
$(GEN)/.stamps/$1: $2 $(addprefix templates/,kiln.m4 $(filter %.m4,$(filter-out -D%,$3))) scripts/generate.sh \
    scripts/clean_template.awk $(if $(wildcard $(GEN)/$1),$(call unless_recorded,$(GEN)/.stamps/$1,$2 $3),FORCE)
	$(Q)scripts/generate.sh $(GEN)/$1 $(call quoted,$2) $3 && $(call record,$(GEN)/.stamps/$1,$2 $3)
endef

# Objects mirror their sources' paths, with generated ones under gen/ wherever GEN is.
object_stems = $(addprefix $(BUILD)/obj/,$(patsubst $(GEN)/%,gen/%,$1))
host_objects = $(addsuffix .o,$(call object_stems,$1))
cpu_objects = $(foreach isa,$(ISAS),$(addsuffix .$(isa).o,$(call object_stems,$1)))
gpu_objects = $(if $(filter none,$(GPU)),,$(call host_objects,$1))

# $(call compile,SOURCE_SUFFIX,OBJECT_SUFFIX,LABEL,COMMAND_VARIABLE,FLAGS). A target may add FILE_FLAGS.
define compile_from
$(BUILD)/obj/$6%$2: $7%$1 $(BUILD)/flags/$4 $$$$(call unless_recorded,$$$$@.flags,$$$$(FILE_FLAGS))
	$$(call say,$3)
	$(Q)scripts/compile.sh $$@ $$($4) $5 $$(FILE_FLAGS) -MMD -MP -MT $$@ -MF $$@.d -c $$<
	@$$(call record,$$@.flags,$$(FILE_FLAGS))
endef
define compile
$(call compile_from,$1,$2,$3,$4,$5,gen/,$(GEN)/)
$(call compile_from,$1,$2,$3,$4,$5,,)
endef

$(eval $(call remember,$(BUILD)/flags/C_COMMAND,C_COMMAND))
$(eval $(call remember,$(BUILD)/flags/GPU_COMMAND,GPU_COMMAND))
$(eval $(call compile,.c,.c.o,CC,C_COMMAND))
$(eval $(call compile,.cu,.cu.o,GPU,GPU_COMMAND))
$(foreach isa,$(ISAS),$(eval $(call compile,.c,.c.$(isa).o,CC,C_COMMAND,-DKILN_ISA=$(isa) $(ISA_FLAGS_$(isa)))))
