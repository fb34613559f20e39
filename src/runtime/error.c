#include "runtime/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[1024];

kiln_status kiln_fail(kiln_status status, const char *format, ...) {
    char message[sizeof last_error]; // An argument may be the previous message.
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, sizeof message);
    return status;
}

const char *kiln_last_error(void) {
    return last_error;
}

const char *kiln_version(void) {
    return KILN_VERSION;
}
