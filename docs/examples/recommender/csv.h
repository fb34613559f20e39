// Splits text into rows of fields, in place. A field in double quotes may hold separators and line ends.
#pragma once

#include <stdbool.h>

enum { CSV_MAX_FIELDS = 256 };

typedef struct {
    char *next;
    long line;             // of `next`, from 1
    const char *separator; // While it is NULL, each row is split by its own.
} csv;

typedef struct {
    long line;
    const char *separator;
    const char *problem;          // or NULL
    int count;                    // up to the last field that is not empty
    char *fields[CSV_MAX_FIELDS]; // without quotes or the blanks around them
} csv_row;

// False at the end of the text.
bool csv_read(csv *text, csv_row *row);
