// The markers of the optimizer language, as scripts/optimizer/markers.awk spells them out. Each adds a
// record to a list, and the skeletons beside this file repeat their text over those lists.

// RECORD(LIST, FIELD, value, FIELD, value...)
m4_define([<RECORD>], [<m4_define([<$1>], m4_defn([<$1>])[<KILN_VISIT(>]KILN_QUOTE(m4_shift($@))[<)>])>])
m4_define([<KILN_QUOTE>], [<[<$@>]>])

// FOR(LIST, text): the text once for each record, whose fields are macros meanwhile.
m4_define([<FOR>], [<m4_pushdef([<KILN_VISIT>], [<KILN_WITH([<$2>], $>][<@)>])$1[<>]m4_popdef([<KILN_VISIT>])>])
m4_define([<KILN_WITH>], [<m4_ifelse([<$#>], 3, [<m4_pushdef([<$2>], [<[<$3>]>])$1[<>]m4_popdef([<$2>])>],
    [<m4_pushdef([<$2>], [<[<$3>]>])KILN_WITH([<$1>], m4_shift(m4_shift(m4_shift($@))))m4_popdef([<$2>])>])>])

// IF_IN(text, name, then, else): whether the name occurs in the text.
m4_define([<IF_IN>], [<m4_ifelse(m4_regexp([<$1>], [<\<$2\>>]), -1, [<$4>], [<$3>])>])

// BLAME(line), then RESUME: the compiler blames the template for what stands between them.
m4_define([<BLAME>], [<[<#line>] $1 "m4_defn([<KILN_SOURCE>])">])
m4_define([<RESUME>], [<[<#line resume>]>])

// STATEMENTS(indent): the C of the current section.
m4_define([<STATEMENTS>], [<BLAME(LINE)
m4_patsubst(CODE, [<^.>], [<$1\&>])
RESUME>])

m4_define([<KILN_COUNT>], [<m4_define([<$1>], m4_incr($1))>])
m4_define([<KILN_DTYPE_OF>], [<m4_ifelse($1, float, KILN_F32, $1, f32, KILN_F32, $1, int64_t, KILN_I64,
    [<[<KILN_>]KILN_UPPER($1)>])>])
m4_define([<KILN_MEMBER_OF>], [<m4_ifelse($1, float, real, integer)>])

KILN_FOR([<KILN_LIST>], [<m4_define(m4_defn([<KILN_LIST>]))>], PARAMETERS, STEP_VALUES, STATES, ROW_ARRAYS,
    ELEMENT_ARRAYS, SECTIONS, STEP_CODE, ROW_CODE, SUMMARY_TEXT, TORCH_TEXT)
m4_define([<PARAMETER_COUNT>], 0)
m4_define([<STEP_VALUE_COUNT>], 0)
m4_define([<STATE_COUNT>], 0)
m4_define([<HAS_SUMS>], false)

// OPTIMIZER(name)
m4_define([<OPTIMIZER>], [<m4_define([<OPTIMIZER_NAME>], [<$1>])
    m4_define([<VARIANT>], [<$1_>]TABLE_TYPE)
    RECORD([<ELEMENT_ARRAYS>], [<NAME>], w, [<ARRAY>], 0, [<DTYPE>], KILN_DTYPE_OF(TABLE_TYPE))>])

// SUMMARY(text) and VERSUS_TORCH(text)
m4_define([<SUMMARY>], [<m4_define([<SUMMARY_TEXT>], [<[<$1>]>])>])
m4_define([<VERSUS_TORCH>], [<m4_define([<TORCH_TEXT>], [<[<$1>]>])>])

// PARAM(name, type, default, low, excludes low, high, excludes high)
m4_define([<PARAM>], [<RECORD([<PARAMETERS>], [<NAME>], $1, [<TYPE>], $2, [<DTYPE>], KILN_DTYPE_OF($2),
        [<SLOT>], values[PARAMETER_COUNT].KILN_MEMBER_OF($2), [<INITIAL>], $3,
        [<LOW>], $4, [<EXCLUDES_LOW>], $5, [<HIGH>], $6, [<EXCLUDES_HIGH>], $7)
    KILN_COUNT([<PARAMETER_COUNT>])>])

// PER_STEP(name, type, line, expression). These follow the parameters in a step's values.
m4_define([<PER_STEP>], [<RECORD([<STEP_VALUES>], [<NAME>], $1, [<TYPE>], $2, [<INDEX>], STEP_VALUE_COUNT,
        [<LINE>], $3, [<CODE>], [<$4>])
    KILN_APPEND([<STEP_CODE>], [<[< $4>]>])
    KILN_COUNT([<STEP_VALUE_COUNT>])>])
m4_define([<SLOT>], [<values[m4_eval(PARAMETER_COUNT + INDEX)].KILN_MEMBER_OF(TYPE)>])

// STATE and ROW_STATE(name, type, initial value, the parameter that gives it instead)
m4_define([<STATE>], [<KILN_STATE([<ELEMENT_ARRAYS>], false, $@)>])
m4_define([<ROW_STATE>], [<KILN_STATE([<ROW_ARRAYS>], true, $@)>])
m4_define([<KILN_STATE>], [<KILN_COUNT([<STATE_COUNT>])
    RECORD([<$1>], [<NAME>], $3, [<ARRAY>], STATE_COUNT, [<DTYPE>], KILN_DTYPE_OF($4),
        [<TYPE>], m4_ifelse($4, int64_t, int64_t, float))
    RECORD([<STATES>], [<NAME>], $3, [<STORED>], $4, [<DTYPE>], KILN_DTYPE_OF($4), [<PER_ROW>], $2,
        [<INITIAL>], $5, [<INITIAL_PARAMETER>], $6)>])

// EACH(line, statements, elements written, sums) and ONCE(line, statements)
m4_define([<EACH>], [<KILN_SECTION(pass, $@)m4_ifelse([<$4>], [<>], [<>], [<m4_define([<HAS_SUMS>], true)>])>])
m4_define([<ONCE>], [<KILN_SECTION(once, $@)>])
m4_define([<KILN_SECTION>], [<KILN_APPEND([<ROW_CODE>], [<[< $3>]>])
    RECORD([<SECTIONS>], [<KIND>], $1, [<LINE>], $2, [<CODE>], [<$3>], [<WRITES>], [<$4>], [<SUMS>], [<$5>])>])

// END(everything written)
m4_define([<END>], [<m4_define([<ALL_WRITES>], [<$1>])>])

// FOR_SECTIONS(text for EACH, text for ONCE)
m4_define([<FOR_SECTIONS>], [<FOR([<SECTIONS>], [<m4_ifelse(KIND, pass, [<$1>], [<$2>])>])>])

// FOR_SUMS(text): in a pass, for each sum that it adds to.
m4_define([<FOR_SUMS>], [<KILN_FOR([<NAME>], [<$1>], m4_patsubst(SUMS, [< >]))>])

// FOR_ELEMENTS(text if written, text if only read): in a pass, for g, w and each STATE that it mentions.
m4_define([<FOR_ELEMENTS>], [<KILN_WITH([<KILN_ELEMENT($@)>], [<NAME>], g)FOR([<ELEMENT_ARRAYS>], [<KILN_ELEMENT($@)>])>])
m4_define([<KILN_ELEMENT>], [<IF_IN(WRITES, NAME, [<$1>], [<IF_IN(CODE, NAME, [<$2>])>])>])

// FOR_WRITTEN(LIST, text): for the arrays that must be stored.
m4_define([<FOR_WRITTEN>], [<FOR([<$1>], [<IF_IN(ALL_WRITES, NAME, [<$2>])>])>])

// CONSTANTS(indent, code): declares the values of this step that the code mentions.
m4_define([<CONSTANTS>], [<IF_IN([<$2>], step, [<$1const int64_t step = now->step;
>])FOR([<PARAMETERS[<>]$3>], [<IF_IN([<$2>], NAME, [<$1[<>]const TYPE NAME = now->SLOT;
>])>])>])
m4_define([<ROW_CONSTANTS>], [<CONSTANTS([<$1>], ROW_CODE, [<STEP_VALUES>])>])

// PREPARE(indent): the body of the function that fills in a step's values.
m4_define([<PREPARE>], [<FOR([<PARAMETERS>], [<$1now->SLOT = settings->SLOT;
>])CONSTANTS([<$1>], STEP_CODE)FOR([<STEP_VALUES>], [<BLAME(LINE)
$1const TYPE NAME = CODE;
RESUME
$1now->SLOT = NAME;
>])>])

m4_define([<BANNER>], [<[<//>] Generated from m4_defn([<KILN_SOURCE>]) and templates/optimizer/$1. Edit those instead.>])
