"""`rushlight check`, its pytest plugin, and `testing.check`.

`capture` notices a call, `isolation` hands it to a forked process, and `runner` puts it through one
probe for each kind of fault. A probe repeats the call through a `harness`, whose `sandbox` restores
the program's state before each run. It finds the line to blame in a `trace` of such a run. The
findings go through a `journal` to the `session`, which writes the reports.
"""
