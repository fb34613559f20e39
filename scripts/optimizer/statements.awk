# Parses the C in a template: variables, assignments, if and SUM. Without loops, pointers or early exits,
# every lane of a vector or a warp can run it.
function take_number(    number) {
    number = text[at]
    if (number !~ /^([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?[fF]?$/ || number ~ /^0[0-9]+$/)
        fail(number " is not a decimal number; write one such as 2, 0.5f or 1e-8f")
    sub(/[fF]$/, "", number)
    if (number + 0 > 3.4028235e38) fail(text[at] " is too large for a float; use a smaller number")
    # A literal is a float with or without its suffix, so that no arithmetic slips into double.
    if (text[at] !~ /^[0-9]+$/) text[at] = number (number ~ /[.eE]/ ? "f" : ".0f")
    at++
    return number + 0
}

function refuse_truncated_fraction(    divisor) {
    divisor = text[at + 2]
    if (text[at] ~ /^[0-9]+$/ && text[at + 1] == "/" && text[at - 1] !~ /^[*\/)]$/ &&
        (divisor ~ /^[0-9]+$/ || type_of[divisor] ~ /^int/))
        fail(text[at] " / " divisor " divides integers, which drops the fraction; write " text[at] ".0f")
}

function parse_call(    name) {
    name = text[at++]
    expect("(")
    parse_expression()
    if (is_one_of(name, BINARY_FUNCTIONS)) {
        if (!accept(",")) fail(name " takes two arguments; add the second")
        parse_expression()
    }
    expect(")")
}

function parse_operand() {
    while (accept("- + ! ~")) continue
    if (kind[at] == "number") {
        refuse_truncated_fraction()
        take_number()
    } else if (looking_at(FUNCTIONS)) {
        parse_call()
    } else if (accept("(")) {
        if (accept(TYPES)) {
            expect(")")
            parse_operand()
        } else {
            parse_expression()
            expect(")")
        }
    } else if (!accept("true false")) {
        if (kind[at] != "name" || is_marker(text[at])) unexpected("a value")
        check_read(take_known_name())
    }
}

function parse_expression() {
    do parse_operand(); while (accept("+ - * / % < <= > >= == != && || & | << >>"))
    if (accept("?")) {
        parse_expression()
        expect(":")
        parse_expression()
    }
    if (looking_at("^")) fail("^ is not a power in C; use powf")
    if (looking_at("= += -= *= /= %= ++ --")) fail("an assignment must be a statement of its own; end the one before it with ;")
}

function parse_variables(    constant, type, name) {
    constant = accept("const")
    type = text[at]
    if (type == "double") refuse_unknown(type)
    if (!accept(TYPES)) unexpected("a type (" TYPES ")")
    do {
        if (kind[at] != "name" && text[at - 1] == ",") fail("stray comma; remove it")
        name = take_new_name()
        if (!accept("=")) fail(name " needs a first value; write " name " = ...")
        parse_expression()
        declare(name, section == "ONCE" ? "row variable" : "variable", type)
        if (constant) is_const[name] = 1
        in_scope[++variables] = name
    } while (accept(","))
}

function leave_scope(variables_before) {
    for (; variables > variables_before; variables--) {
        delete role[in_scope[variables]]
        delete is_const[in_scope[variables]]
    }
}

function parse_sum(    name) {
    if (section != "EACH") fail("SUM adds up the elements of a row; move it into an EACH")
    expect("(")
    name = take_known_name()
    if (role[name] != "sum") refuse_use(name " is not a sum; declare one with ROW_SUM")
    note_listed_write(name)
    expect(",")
    parse_expression()
    expect(")")
}

function parse_assignment(    prefixed) {
    prefixed = accept("++ --")
    if (kind[at] != "name") unexpected("a statement")
    check_write(take_known_name())
    if (prefixed || accept("++ --")) return
    if (!accept("= += -= *= /= %=")) unexpected("an assignment such as = or +=")
    parse_expression()
}

function parse_branch() {
    if (looking_at("const " TYPES)) fail("this variable would vanish at once; put { } around the branch")
    parse_statement()
}

function parse_statement(    variables_before, line) {
    line = line_of[at]
    if (accept("{")) {
        for (variables_before = variables; !accept("}"); parse_statement())
            if (at == tokens || is_marker(text[at])) fail_at(line, "this { is still open at the next marker; add }")
        leave_scope(variables_before)
    } else if (accept("if")) {
        expect("(")
        parse_expression()
        expect(")")
        parse_branch()
        if (accept("else")) parse_branch()
    } else {
        if (looking_at("const double " TYPES)) parse_variables()
        else if (accept("SUM")) parse_sum()
        else parse_assignment()
        expect(";")
    }
}

# The statements up to the next marker, as two m4 arguments: their first line and their text.
function take_statements(    first, indent) {
    for (first = at; at < tokens && !is_marker(text[at]);) parse_statement()
    if (at == first) fail_at(line_of[at - 1], "this " section " has no statements; add some, or remove it")
    indent = space_before[first]
    sub(/^.*\n/, "", indent)
    return line_of[first] ", [<" indent source_text(first, at - 1) ">]"
}
