// Ratings of items by users, who are numbered from 0 in the order of their first appearance.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int32_t user, item;
    float value;
} rating;

typedef struct {
    rating *at;
    size_t count;
    int32_t users, items;
} ratings;

// Reads rows of user, item and rating, under an optional header. A bad row ends the program with a message.
ratings read_ratings(const char *path);

_Noreturn void stop(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Like reallocarray, but it stops the program when memory runs out.
void *resize(void *memory, size_t count, size_t element_bytes);
