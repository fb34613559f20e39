ifneq ($(filter none,$(GPU))$(wildcard src/embedding/gpu/backward.cuh),)
$(eval $(call add_folder,embedding))
include scripts/make/optimizers.mk

$(foreach dtype,f32 f16 bf16,$(eval $(call generate,embedding_kernels_$(dtype).c,,-DDTYPE=$(dtype) embedding/kernels.c.m4)))
CPU_SOURCES += $(foreach dtype,f32 f16 bf16,$(GEN)/embedding_kernels_$(dtype).c)
endif
