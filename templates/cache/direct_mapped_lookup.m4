// Keys become locations in a cache with one way in each set.
JOB(kiln_keys_job, keys.h)
MAP(direct_mapped_lookup)
    const int64_t set = kiln_set_of(job->sets, id);
    const bool valid = id >= 0 && id != job->invalid_key, found = job->state[set] == id;
    if (valid && !found)
        kiln_count(job->counters, LOOKUP_MISSES, 1);
    return valid && found ? (int32_t)set : MISS;
END
