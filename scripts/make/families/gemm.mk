$(eval $(call add_folder,gemm))

gemm_tiles := $(sort $(shell sed -En 's/^ *TILE\( *([0-9]+), *([0-9]+)\).*/\1x\2/p' templates/gemm/tiles.m4))
gemm_tile_sizes = $(join -DTILE_M= -DTILE_N=,$(subst x, ,$1))
$(foreach tile,$(gemm_tiles),$(eval $(call generate,gemm_tile_$(tile).cu,,$(call gemm_tile_sizes,$(tile)) gemm/tile.cu.m4)))
$(eval $(call generate,gemm_tiles.c,templates/gemm/tiles.m4,gemm/language.m4 - gemm/registry.c.m4))
HOST_SOURCES += $(GEN)/gemm_tiles.c

has_hopper := $(if $(filter 90a,$(cuda_targets)),1,0)
ifeq ($(has_hopper),1)
GPU_SOURCES += $(gemm_tiles:%=$(GEN)/gemm_tile_%.cu) $(wildcard src/gemm/hopper/*.cu)
endif

# ISO C forbids fusing by default. Products of FP8 numbers are exact, so it changes no sum.
$(call cpu_objects,src/gemm/cpu/gemm.c): FILE_FLAGS += -ffp-contract=fast

BENCH_SOURCES_gemm := tests/gemm/fp8.c

hopper_users := $(call host_objects,$(GEN)/gemm_tiles.c src/gemm/run_plan.c)
$(hopper_users): FILE_FLAGS += -DKILN_HAS_HOPPER=$(has_hopper)

.PHONY: bench-gemm-peers
bench-gemm-peers: python ## time the FP8 product beside PyTorch and cuBLASLt; needs PyTorch and a Hopper GPU
	$(Q)$(with_package) tests/bench/gemm_peers.py $(ARGS)
