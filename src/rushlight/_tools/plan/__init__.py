"""`rushlight plan`: a dry run of a training script, and a report on its memory and FLOPs."""
