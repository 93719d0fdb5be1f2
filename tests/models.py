"""Random models, as naive twins and as fastrl's own."""

import naive
from hypothesis import strategies as st

import fastrl as fr

any_model = st.builds(
    naive.random_model,
    seed=st.integers(0, 10**6),
    S=st.integers(1, 7),
    A=st.integers(1, 4),
    H=st.integers(1, 8),
    staged=st.booleans(),
    ends=st.sampled_from([0, 0.2]),
    masks=st.sampled_from([0, 0.4]),
    discount=st.sampled_from([1.0, 0.9, 0.0]),
)


def build(model, **task):
    mdp = fr.MDP.from_transitions(**model.table, **model.task, action_labels=range(model.A))
    return mdp.replace(**task) if task else mdp
