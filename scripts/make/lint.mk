## LINT_PATHS: the folders and files that lint and format look at
LINT_PATHS ?= include src tests scripts docs .ci

lint_files = $(shell find $(wildcard $(LINT_PATHS)) -type f)
c_files = $(filter %.c %.h %.cu %.cuh %.cpp,$(lint_files))
python_files = $(filter %.py %.pyi,$(lint_files))

.PHONY: lint lint-format lint-tidy lint-shell lint-python format
lint: lint-format lint-tidy lint-shell lint-python ## run clang-format, clang-tidy, shellcheck, ruff and mypy

format: ## rewrite the sources in the project's style
	$(if $(c_files),$(Q)clang-format -i $(c_files))
	$(if $(python_files),$(Q)ruff format --quiet $(python_files))

lint-format:
	$(if $(c_files),$(Q)clang-format --dry-run -Werror $(c_files))

lint-shell:
	$(Q)echo $(filter %.sh %.bash .ci/run,$(lint_files)) | xargs -r shellcheck -x -s bash

lint-python:
	$(if $(python_files),$(Q)ruff check --quiet $(python_files) && ruff format --quiet --check $(python_files))
	$(if $(filter src/python/%,$(python_files)),$(Q)mypy --no-error-summary src/python)

# Kernels are read as the emulator reads them, which needs no vendor's headers. Of the files that a skeleton
# generates, the first stands for the rest.
TIDY_FLAGS := -Iinclude -Isrc -Itests -I$(GEN) -D_GNU_SOURCE -DKILN_HAS_GPU=1 -DKILN_ISA=baseline
TIDY_FLAGS.c := -std=c11 -fopenmp
TIDY_FLAGS.cu := -x c++ -std=c++17 -DKILN_EMULATED
tidy_sources = $(filter-out $(NATIVE_ONLY_SOURCES) src/gemm/hopper/% $(GEN)/gemm_tile_%,$(filter %.c %.cu,$(FIRST_GENERATED) \
    $(filter $(LINT_PATHS) $(addsuffix /%,$(LINT_PATHS:/=)),$(sort $(HOST_SOURCES) $(CPU_SOURCES) $(GPU_SOURCES) \
    $(PROGRAM_SOURCES) $(wildcard tests/harness/*.c tests/emulator/*)))))

lint-tidy: $$(addprefix tidy/,$$(tidy_sources))
# The path-sensitive checks are slow, and pay only in the library's host code, which handles errors and memory.
tidy_checks = $(if $(filter src/%,$(filter $*,$(HOST_SOURCES))),,'--checks=-clang-analyzer-*')
tidy/%: FORCE | $(GENERATED)
	$(Q)report=$$(clang-tidy --quiet --config-file=.clang-tidy $(tidy_checks) $* -- $(TIDY_FLAGS) \
	    $(TIDY_FLAGS$(suffix $*)) 2>&1) || { printf '%s\n' "$$report"; exit 1; }
