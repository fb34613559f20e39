#include "csv.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool ends_line(char c) {
    return c == '\n' || c == '\r' || c == '\0';
}

// A comma loses ties, since it may be a decimal mark.
static const char *commonest_separator(const char *line) {
    static const char *const separators[] = {"\t", ";", "::", "|", ",", NULL};
    const char *commonest = ",";
    int most = 0;
    for (const char *const *separator = separators; *separator; separator++) {
        int count = 0;
        bool quoted = false;
        for (const char *at = line; !ends_line(*at); at++) {
            quoted ^= *at == '"';
            count += !quoted && starts_with(at, *separator);
        }
        if (count > most) {
            most = count;
            commonest = *separator;
        }
    }
    return commonest;
}

static bool is_blank(const char *at, const char *separator) {
    return (*at == ' ' || *at == '\t') && *at != *separator;
}

static void skip_blanks(csv *text, const char *separator) {
    while (is_blank(text->next, separator))
        text->next++;
}

// Returns the end of the field, which now starts where its opening quote was.
static char *read_quoted(csv *text, csv_row *row) {
    char *end = text->next, *at = text->next + 1;
    for (; *at && (*at != '"' || at[1] == '"'); at += *at == '"' ? 2 : 1) {
        text->line += *at == '\n' || (*at == '\r' && at[1] != '\n');
        *end++ = *at;
    }
    if (!*at)
        row->problem = "a quote is never closed";
    text->next = *at ? at + 1 : at;
    skip_blanks(text, row->separator);
    return end;
}

static char *read_plain(csv *text, const csv_row *row) {
    char *end = text->next;
    for (; !ends_line(*text->next) && !starts_with(text->next, row->separator); text->next++)
        if (!is_blank(text->next, row->separator))
            end = text->next + 1;
    return end;
}

bool csv_read(csv *text, csv_row *row) {
    if (!*text->next)
        return false;
    row->line = text->line;
    row->separator = text->separator ? text->separator : commonest_separator(text->next);
    row->problem = NULL;
    row->count = 0;
    for (int i = 0, more = 1; more && !row->problem; i++) {
        skip_blanks(text, row->separator);
        char *field = text->next, *end = *field == '"' ? read_quoted(text, row) : read_plain(text, row);
        more = !ends_line(*text->next);
        if (more && !starts_with(text->next, row->separator))
            row->problem = "text follows a closing quote";
        else if (more && i + 1 == CSV_MAX_FIELDS)
            row->problem = "it has more than 256 fields";
        else if (*text->next)
            text->next += more ? strlen(row->separator) : starts_with(text->next, "\r\n") ? 2 : 1;
        *end = '\0';
        row->fields[i] = field;
        row->count = *field ? i + 1 : row->count;
    }
    text->line++;
    return true;
}
