# The demo is built as a user's program would be: from the public headers and the library.
DEMO := $(BUILD)/bin/demo
DEMO_SOURCES := $(wildcard docs/examples/recommender/*.c)
PROGRAM_SOURCES += $(DEMO_SOURCES)

$(DEMO): $(call host_objects,$(DEMO_SOURCES)) $(STATIC_LIBRARY)
	$(call say,LINK)
	$(Q)scripts/compile.sh $@ $(CC) $^ $(LIBRARIES) $(LDFLAGS)

programs check: $(DEMO)

## RATINGS: a file of user,item,rating rows for the demo
# It travels unexpanded in the environment, so that a path may hold any character.
override RATINGS := $(value RATINGS)
export RATINGS

.PHONY: demo
demo: $(DEMO) ## train a small recommender from C, on the GPU if there is one
	$(Q)$< $${RATINGS:+"$$RATINGS"}
