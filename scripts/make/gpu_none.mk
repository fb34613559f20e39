GPU_DESCRIPTION := no GPU back end
