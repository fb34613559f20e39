// An optimizer's row of the table in docs/optimizers.md.
m4_define([<NEW_CELL>], [< | m4_define([<BREAK>], [<m4_define([<BREAK>], <br>)>])>])
m4_define([<RANGE>], [<m4_ifelse(LOW HIGH, -INFINITY INFINITY, [<>],
    HIGH, INFINITY, [<, m4_ifelse(EXCLUDES_LOW, true, >, ≥) LOW>],
    LOW, -INFINITY, [<, m4_ifelse(EXCLUDES_HIGH, true, <, ≤) HIGH>],
    [<, in m4_ifelse(EXCLUDES_LOW, true, [<(>], [<[>])LOW, HIGH[<>]m4_ifelse(EXCLUDES_HIGH, true, [<)>], [<]>])>])>])
m4_define([<START>], [<m4_ifelse(INITIAL_PARAMETER, [<>], [<m4_ifelse(INITIAL, 0, [<>], [<, from INITIAL>])>],
    [<, from `INITIAL_PARAMETER`>])>])
m4_divert(0)| `OPTIMIZER_NAME`<br>SUMMARY_TEXT[<>]NEW_CELL[<>]m4_dnl
FOR([<PARAMETERS>], [<BREAK`NAME` = INITIAL[<>]m4_ifelse(TYPE, float, [<>], [<, integer>])[<>]RANGE>])NEW_CELL[<>]m4_dnl
m4_ifelse(STATE_COUNT, 0, none)[<>]m4_dnl
FOR([<STATES>], [<BREAK`NAME` per m4_ifelse(PER_ROW, true, row, weight)[<>]m4_ifelse(STORED, float, [<>], [<, STORED>])[<>]START>])m4_dnl
 | m4_ifelse(TORCH_TEXT, [<>], none, [<TORCH_TEXT>]) |
