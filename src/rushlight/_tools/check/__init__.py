"""`rushlight check` and `testing.check`.

`capture` notices a call, `isolation` hands it to a copy of the process, and `examination` puts it
through one probe for each kind of fault. A probe runs the call again on a `bench`, which stages its
tensors in a `sandbox`. It finds the line to blame in a `trace` of such a run.
"""
