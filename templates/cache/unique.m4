// Distinct keys. Prefix sums, and for a sparse key space a sort, run between these kernels.
JOB(kiln_unique_job, bitmap.h)

// ---- With a bit for every possible key

GROUP(mark_keys)
    return (uint32_t)kiln_checked_key(job, i, id);
THEN
    kiln_mark(job, value);

EACH(count_marks)
    job->line_counts[i] = kiln_marks_in_line(job, i);

// `i` is both a word of the bitmap and an entry of the outputs.
EACH(list_marks)
    id_type *distinct = (id_type *)job->distinct.data;
    if (i < job->words && job->bits[i]) {
        int32_t rank = kiln_marks_below(job, i * 64);
        for (unsigned long long bits = job->bits[i]; bits; bits &= bits - 1)
            distinct[rank++] = (id_type)(i * 64 + kiln_lowest_bit(bits));
    }
    if (i < job->ids.count && i >= kiln_all_marks(job))
        distinct[i] = (id_type)job->max_key;
    if (i < job->ids.count && job->counts)
        job->counts[i] = 0;
    if (i == 0)
        *job->length = kiln_all_marks(job);

GROUP(rank_keys)
    const int32_t rank = kiln_marks_below(job, kiln_bounded_key(job, id));
    if (job->inverse)
        job->inverse[i] = rank;
    return (uint32_t)rank;
THEN
    if (job->counts)
        kiln_add_atomically(&job->counts[value], repeats);

// ---- By sorting

EACH(pair_keys)
    kiln_set_integer(job->unsorted, i, kiln_checked_key(job, i, ((const id_type *)job->ids.data)[i]));
    job->positions[i] = (int32_t)i;
    if (job->counts)
        job->counts[i] = 0;

EACH(flag_runs)
    job->firsts[i] = i == 0 || kiln_integer_at(job->sorted, i) != kiln_integer_at(job->sorted, i - 1);

EACH(list_runs)
    id_type *distinct = (id_type *)job->distinct.data;
    const int32_t rank = job->ranks[i] - 1, length = job->ranks[job->ids.count - 1];
    const bool first = job->firsts[i], last = i + 1 == job->ids.count || job->firsts[i + 1];
    if (first)
        distinct[rank] = (id_type)kiln_integer_at(job->sorted, i);
    if (i >= length)
        distinct[i] = (id_type)job->max_key;
    // A run's count is its end less its beginning.
    if (job->counts && (first || last))
        kiln_add_atomically(&job->counts[rank], (int32_t)((last ? i + 1 : 0) - (first ? i : 0)));
    if (job->inverse)
        job->inverse[job->order[i]] = rank;
    if (i == 0)
        *job->length = length;
END
