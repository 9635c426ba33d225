# `make help` lists the commands. scripts/make.py reads the variables, builds .venv and calls trainbook.

# Only the command line counts: DATA, OUT and NAME are often set in the environment for other reasons.
GIVEN := $(foreach name,$(.VARIABLES),$(if $(filter command line,$(origin $(name))),$(name)))

# make would expand `$` in a path while exporting it. Unexported and read with $(value), it stays as typed.
unexport $(GIVEN)
MAKEOVERRIDES :=
quoted = '$(subst ','\'',$(1))'
INTERPRETER = $(if $(filter PYTHON,$(GIVEN)),$(call quoted,$(value PYTHON)),python3)
ASSIGNMENTS = $(foreach name,$(GIVEN),$(call quoted,$(name)=$(value $(name))))

GOALS := $(or $(sort $(MAKECMDGOALS)),help)
.PHONY: $(GOALS)
.NOTPARALLEL:

# An older Python could not even read scripts/make.py.
TOO_OLD := error: This needs Python 3.11 or later. Put one first on PATH as python3.

$(GOALS):
	@$(INTERPRETER) -c 'import sys; sys.exit("$(TOO_OLD)" if sys.version_info < (3, 11) else 0)'
	@exec $(INTERPRETER) scripts/make.py $(call quoted,$@) $(ASSIGNMENTS)
