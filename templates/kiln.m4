m4_divert(-1)m4_changequote(`[<', `>]')m4_changecom([<//>])
// The macros that every template language and skeleton builds on. GNU m4, run with -P.
//
// The quotes are [< and >], which never occur in C. Only upper-case words and names that begin with
// m4_ are macros. KILN_SOURCE is the path of the user's template, which arrives on standard input.

// A template can neither run a command nor write a file.
m4_undefine([<m4_syscmd>], [<m4_esyscmd>], [<m4_builtin>], [<m4_maketemp>], [<m4_mkstemp>], [<m4_debugfile>])

// KILN_ERROR_AT(line, message): stops the build, blaming that line of the template.
m4_define([<KILN_ERROR_AT>], [<m4_errprint(m4_defn([<KILN_SOURCE>])[<:$1: error: $2
>])m4_m4exit(1)>])

// KILN_ERROR(message): the same, for the line being read.
m4_define([<KILN_ERROR>], [<KILN_ERROR_AT(m4___line__, [<$1>])>])

// KILN_ARITY(count, least, most, usage): m4 drops spare arguments silently, so every marker counts its own.
m4_define([<KILN_ARITY>], [<m4_ifelse(m4_eval([<$1 < $2 || $1 > $3>]), 1,
    [<KILN_ERROR([<expected $4, but found $1 argument(s); look for a stray or missing comma>])>])>])

// KILN_FOR(VARIABLE, body, item...): the body once for each item that is not empty.
m4_define([<KILN_FOR>], [<m4_ifelse([<$3>], [<>], [<>],
    [<m4_pushdef([<$1>], [<$3>])$2[<>]m4_popdef([<$1>])>])[<>]m4_ifelse(m4_eval([<$# > 3>]), 1,
    [<KILN_FOR([<$1>], [<$2>], m4_shift(m4_shift(m4_shift($@))))>])>])

// KILN_APPEND(MACRO, text): adds unexpanded text to the end of a macro.
m4_define([<KILN_APPEND>], [<m4_define([<$1>], m4_defn([<$1>])[<$2>])>])

// KILN_UPPER(name)
m4_define([<KILN_UPPER>], [<m4_translit([<[<$1>]>], [<a-z>], [<A-Z>])>])

// KILN_LINE: makes the compiler blame the template's current line for the text that follows.
m4_define([<KILN_LINE>], [<
[<#line>] m4___line__ "m4_defn([<KILN_SOURCE>])"
>])
