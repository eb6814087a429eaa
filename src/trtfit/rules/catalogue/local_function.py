"""Before 10, the parser does not look into a model's own functions, and takes a call for a plugin. `convert` writes
them out, and `check` also reports what is inside them."""

from ..rule import Fault, Rule

# Calls are gone by the time that the rules see the graph, so `checking` applies this fault itself.
CALL = Fault("", "{op} is a local function", until=(10, 0), message="missing")
RULE = Rule("local-function", [CALL])
