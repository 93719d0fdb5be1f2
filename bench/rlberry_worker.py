# /// script
# requires-python = "==3.11.*"
# dependencies = ["rlberry-scool==0.7.3", "numba", "setuptools"]
# ///
"""Reads JSON lines: a model, to which it replies with V*, or a number of episodes to learn."""

import contextlib
import json
import sys

import numpy as np

with contextlib.redirect_stdout(sys.stderr):
    from rlberry.envs import FiniteMDP
    from rlberry.utils.logging import set_level
    from rlberry_scool.agents import UCBVIAgent
    from rlberry_scool.agents.dynprog.utils import backward_induction

set_level("ERROR")
for line in sys.stdin:
    request, reply = json.loads(line), None
    if "P" in request:
        P, R, H = np.array(request["P"]), np.array(request["R"]), request["H"]
        env, reply = FiniteMDP(R, P), backward_induction(R, P, H)[1][0].tolist()
    else:
        UCBVIAgent(env, horizon=H, bonus_scale_factor=0.02).fit(request["episodes"])
    print(json.dumps(reply), flush=True)
