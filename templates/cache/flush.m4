// Every cached row is written back.
JOB(kiln_populate_job, rows.h)
EACH_ROW(flush)
    kiln_write_row_back(job, i, ((const int64_t *)job->cache.state.data)[i], leader);
END
