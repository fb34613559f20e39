# Prints the "target: ## text" and "## VARIABLE: text" lines of makefiles.
/^[a-z-]+:.*## / { targets = targets sprintf("  %-16s %s\n", substr($0, 1, index($0, ":") - 1), substr($0, index($0, "## ") + 3)) }
/^## [A-Z_]+: / { variables = variables sprintf("  %-16s %s\n", substr($2, 1, length($2) - 1), substr($0, index($0, ": ") + 2)) }
END { printf "Targets:\n%s\nVariables:\n%s", targets, variables }
