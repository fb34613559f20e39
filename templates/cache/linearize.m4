// The ids of a batch become keys.
JOB(kiln_keys_job, keys.h)
MAP(linearize)
    return kiln_or_invalid(job, kiln_batch_key(job, cursor, i, id));
END
