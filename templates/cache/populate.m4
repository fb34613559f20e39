// LRU and LFU replacement, from the distinct keys and their locations.
JOB(kiln_populate_job, rows.h)

// Records the use of each distinct key, and gives the missing ones their turn. The rest get a set past the last.
EACH(sift_keys)
    const int64_t key = kiln_integer_at(job->unique.keys, i), location = job->locations[i];
    const int32_t length = *(const int32_t *)job->unique.length.data;
    if (i < length && job->uses)
        job->uses[key] += ((const int32_t *)job->unique.counts.data)[i];
    if (location != MISS && job->last_used)
        job->last_used[location] = *job->clock + 1;

    job->turns[i] = kiln_turn((int64_t)job->sets.count, 0);
    job->missing[i] = key;
    job->locations[i] = MISS;
    if (location == MISS && key != job->cache.total_rows) {
        if (kiln_home_of(job, key).data) {
            job->turns[i] = kiln_turn(kiln_set_of(job->sets, key), job->uses ? job->uses[key] : 0);
            kiln_count(job->counters, UNIQUE_MISSES, 1);
        } else {
            kiln_report_id(job->faults, i, key);
        }
    }
    if (i == 0) {
        kiln_count(job->counters, CALLS, 1);
        kiln_count(job->counters, KEYS, job->count);
        kiln_count(job->counters, UNIQUE_KEYS, length);
    }

// The first key in turn for a set serves all of that set's.
EACH(replace_keys)
    int64_t *state = (int64_t *)job->cache.state.data;
    const int64_t set = kiln_set_in_turn(job, i), first_way = set * WAYS;
    if (set == (int64_t)job->sets.count || (i > 0 && kiln_set_in_turn(job, i - 1) == set))
        return;
    uint32_t replaced = 0;
    for (; i < job->count && kiln_set_in_turn(job, i) == set; i++) {
        int victim = -1;
        int64_t least = job->uses ? job->uses[job->newcomers[i]] : *job->clock;
        for (int way = WAYS - 1; way >= 0; way--) {
            const int64_t worth = kiln_worth(job, first_way + way);
            if (!(replaced >> way & 1) && worth <= least) {
                victim = way;
                least = worth;
            }
        }
        if (victim < 0)
            return;
        replaced |= 1u << victim;
        job->locations[i] = (int32_t)first_way + victim;
        job->leavers[i] = state[first_way + victim];
        state[first_way + victim] = job->newcomers[i];
        if (job->last_used)
            job->last_used[first_way + victim] = *job->clock + 1;
    }

EACH_ROW(replace_rows)
    const int64_t location = job->locations[i];
    if (leader && i == 0 && job->clock)
        ++*job->clock;
    if (location == MISS) {
        if (leader && kiln_set_in_turn(job, i) < (int64_t)job->sets.count)
            kiln_count(job->counters, LEFT_OUT, 1);
        return;
    }
    if (leader && job->leavers[i] != EMPTY)
        kiln_count(job->counters, EVICTIONS, 1);
    kiln_write_row_back(job, location, job->leavers[i], leader);
    const kiln_home home = kiln_home_of(job, job->newcomers[i]);
    kiln_copy_row(kiln_slot_row(job, location), home.data, home.bytes);
END
