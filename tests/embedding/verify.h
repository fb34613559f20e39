// Compares what the library wrote with the reference.
#pragma once

#include "embedding/fixture.h"

// Of the batches' host gradients.
row_sums expected_sums(const fixture *f, test_batch *const *batches, int count);

// `tables` is a snapshot from before the call that wrote the result.
void verify_output(const fixture *f, const snapshot *tables, const test_batch *b);
void verify_weights_gradient(const fixture *f, const snapshot *tables, const test_batch *b,
                             kiln_array result);

// Batch `index` of the list holds these rows and no others.
void verify_list(const fixture *f, const kiln_row_gradients *list, int index, row_sums sums);
void verify_dense(const fixture *f, kiln_array dense, row_sums sums);

// Since `before` there has been one step, in which `rule` updated these rows and all others kept their
// bits. NULL stands for the optimizer's reference_rule. Returns the tables as they are now.
snapshot verify_update(const fixture *f, const snapshot *before, row_sums sums, update_rule *rule);

// The tables, their state and the step count have the snapshot's bits.
void verify_same_bits(const fixture *f, const snapshot *expected);

// `count` elements from `first` on are exactly `value`. It fetches only those.
void verify_constant(test *t, kiln_array array, int64_t first, int64_t count, double value);

// A call that met bad data says so, unless a GPU has not got that far.
void verify_bad_data(const fixture *f, kiln_status status);

// Checks the handle. Its record must hold this fault, where a count of 0 stands for any.
void verify_fault(const fixture *f, kiln_fault_kind kind, kiln_fault expected);

// The batch's ids and offsets are still those of its twin on the host.
void verify_inputs_kept(const fixture *f, const test_batch *b);
