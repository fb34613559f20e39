// Keys become locations in a set-associative cache.
JOB(kiln_keys_job, keys.h)
FIND(lookup)
    return id == job->invalid_key ? -1 : id;
END
