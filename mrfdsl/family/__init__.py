"""The lowered form of a model, which learners and engines work on."""
