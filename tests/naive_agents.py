"""Each agent as its formulas read, on dense arrays. Nothing here imports fastrl."""

import naive
import numpy as np


def rho(n, L):
    return np.sqrt((1 + 1 / n) * (L + np.log(n + 1) / 2) / (2 * n))


def uniform_over(mask):
    return mask / mask.sum(axis=-1, keepdims=True)


class Twin:
    def __init__(self, model, episodes, bounds=None, known_rewards=False, pooled=None, **settings):
        self.model, self.episodes, self.known, self.t = model, episodes, known_rewards, 1
        self.pooled = not model.staged if pooled is None else pooled
        vars(self).update(settings)
        self.H, self.S, self.A, self.discount = model.H, model.S, model.A, model.discount
        self.K, self.span = model.R.size, model.rewards[1] - model.rewards[0]
        self.v_min, self.v_max = bounds or naive.return_bounds(model)
        lo, hi = self.v_min, self.v_max
        if model.terminates or bounds:
            lo, hi = np.minimum(lo, 0), np.maximum(hi, 0)
        w = self.discount * (hi - lo)[1:]
        self.unknown_W = np.maximum(w, (self.v_max - self.v_min)[:-1])
        self.W = w if known_rewards else self.unknown_W
        self.N = np.zeros(model.P.shape)
        self.sums, self.squares = np.zeros(model.R.shape), np.zeros(model.R.shape)

    def count(self, h, s, a, r, successor):
        at = slice(None) if self.pooled else h, s, a
        self.N[(*at, successor)] += 1
        self.sums[at] += r
        self.squares[at] += r * r

    def learn(self, steps):
        for step in steps:
            self.count(*step)
        self.t += 1

    def estimates(self, h):
        n = self.N[h].sum(axis=2)
        tried = np.maximum(n, 1)
        true = np.where(self.model.available[h], self.model.R[h], 0)
        return n, true if self.known else self.sums[h] / tried, self.N[h] / tried[..., None]

    def induct(self, backup):
        Q, V = np.zeros(self.model.R.shape), np.zeros(self.S + 1)
        for h in reversed(range(self.H)):
            Q[h] = np.where(self.model.available[h], backup(h, V, *self.estimates(h)), -np.inf)
            V = np.append(Q[h].max(axis=1), 0)
        return Q

    def recommended(self):
        return self.induct(
            lambda h, V, n, r, P: np.where(n > 0, r + self.discount * P @ V, self.v_min[h])
        )

    def policy(self, first_state, tolerance):
        Q = self.Q()
        return uniform_over(Q.max(axis=2, keepdims=True) - tolerance <= Q)


class UCBVI(Twin):
    bonus, scale, delta, replan = "hoeffding", 1.0, 0.05, "episode"
    plan = planned = V = None

    def backup(self, h, V, n, r, P):
        tried, W, K, delta = np.maximum(n, 1), self.W[h], self.K, self.delta
        mean = P @ V
        sigma = self.discount * np.sqrt((P * (V - mean[..., None]) ** 2).sum(axis=2))
        if not self.known:
            variance = self.squares[h] / tried - r * r
            sigma += np.sqrt(np.where(variance > 1e-12, variance, 0))
        if self.bonus == "hoeffding":
            b = W * rho(tried, np.log(K / delta))
        elif self.bonus == "classic":
            b = 2 * self.unknown_W.max() * np.sqrt(np.log(2 * K * self.episodes / delta) / tried)
        elif self.bonus == "heuristic":
            b = self.span / np.sqrt(tried) + W / tried
        elif self.bonus == "bernstein":
            x = np.log(4 * K * tried**2 / delta) / np.maximum(n - 1, 1)
            second = np.where(n > 1, sigma * np.sqrt(2 * x) + 17 / 6 * W * x, np.inf)
            b = np.minimum(W * rho(tried, np.log(2 * K / delta)), second)
        else:
            state, action = np.indices(n.shape)
            b = self.bonus(n=tried, h=h, state=state, action=action, W=W, sigma=sigma, t=self.t)
        Q = np.minimum(self.v_max[h], r + self.discount * mean + self.scale * b)
        return np.where(n > 0, Q, self.v_max[h])

    def Q(self):
        if self.replan == "greedy":
            if self.V is None:
                self.V = np.outer(self.v_max, [1] * self.S + [0])
            return self.induct(lambda h, _, *estimates: self.backup(h, self.V[h + 1], *estimates))
        n = self.N.sum(axis=3)
        if (
            self.replan == "episode"
            or self.plan is None
            or ((n > 0) & (n >= 2 * self.planned)).any()
        ):
            self.plan, self.planned = self.induct(self.backup), n
        return self.plan

    def learn(self, steps):
        if self.replan == "greedy":
            Q = self.Q()
            for h, s, *_ in steps:
                self.V[h, s] = min(self.V[h, s], Q[h, s].max())
        super().learn(steps)


class EpsilonGreedy(Twin):
    epsilon, decay = 0.1, 0.0

    def Q(self):
        return self.induct(lambda h, V, n, r, P: np.where(n > 0, r + self.discount * P @ V, 0))

    def policy(self, first_state, tolerance):
        epsilon, greedy = self.epsilon * self.t**-self.decay, super().policy(first_state, tolerance)
        return (1 - epsilon) * greedy + epsilon * uniform_over(self.model.available)


class RMax(Twin):
    def count(self, h, s, a, r, successor):
        if self.N[h, s, a].sum() < self.m:
            super().count(h, s, a, r, successor)

    def Q(self):
        def backup(h, V, n, r, P):
            return np.minimum(
                np.where(n >= self.m, r + self.discount * P @ V, np.inf), self.v_max[h]
            )

        return self.induct(backup)


class E3(RMax):
    threshold = 0.01

    def Q(self):
        return self.induct(
            lambda h, V, n, r, P: np.where(n >= self.m, r + self.discount * P @ V, self.v_min[h])
        )

    def policy(self, first_state, tolerance):
        U = self.induct(lambda h, V, n, r, P: np.where(n >= self.m, P @ V, 1))
        if U[0, first_state].max() < self.threshold:
            return super().policy(first_state, tolerance)
        return uniform_over(U.max(axis=2, keepdims=True) - tolerance <= U)


class QLearning(Twin):
    scale, table = 1.0, None

    def Q(self):
        if self.table is None:
            self.pooled, self.Y = False, np.zeros(self.model.R.shape)
            self.table = np.where(self.model.available, self.v_max[:-1, None, None], -np.inf)
        return self.table

    def count(self, h, s, a, r, successor):
        super().count(h, s, a, r, successor)
        n, goes_on = self.N[h, s, a].sum(), successor < self.S and h + 1 < self.H
        alpha, later = (
            (self.H + 1) / (self.H + n),
            self.table[h + 1, successor].max() if goes_on else 0,
        )
        self.Y[h, s, a] += alpha * (r + self.discount * later - self.Y[h, s, a])
        bonus = self.unknown_W[h] * np.sqrt(alpha * np.log(self.K * n * (n + 1) / 0.05) / 2)
        self.table[h, s, a] = min(self.v_max[h], self.Y[h, s, a] + self.scale * bonus)


class PSRL(Twin):
    def draw_Q(self, rng):
        outcomes, drawn = self.S + self.model.terminates, {}

        def backup(h, V, n, r, P):
            key = 0 if self.pooled else h
            if key not in drawn:
                weights = rng.gamma(self.N[h, ..., :outcomes] + 1 / outcomes)
                mean = (sum(self.model.rewards) / 2 + n * r) / (n + 1)
                reward = r if self.known else rng.normal(mean, self.span / 2 / np.sqrt(n + 1))
                drawn[key] = reward, weights / weights.sum(axis=2, keepdims=True)
            return drawn[key][0] + self.discount * drawn[key][1] @ V[:outcomes]

        return self.induct(backup)


class RLSVI(Twin):
    def draw_Q(self, rng):
        def backup(h, V, n, r, P):
            middle = (self.v_min[h] + self.v_max[h]) / 2
            noise = 0.5 * self.unknown_W[h] * rng.normal(size=n.shape) / np.sqrt(n + 1)
            return (n * (r + self.discount * P @ V) + middle) / (n + 1) + noise

        return self.induct(backup)


def extended_value_iteration(counts, reward_sums, available, t, delta=0.05):
    """UCRL2's Q at step t, for rewards already in [0, 1]."""
    S, A, _ = counts.shape
    n = counts.sum(axis=2)
    N = np.maximum(n, 1)
    reward = np.minimum(1, reward_sums / N + np.sqrt(7 * np.log(2 * S * A * t / delta) / (2 * N)))
    radius, u = np.sqrt(14 * S * np.log(2 * A * t / delta) / N), np.zeros(S)
    while True:
        Q, order = np.full((S, A), -np.inf), np.argsort(u)
        for s, a in np.argwhere(available):
            p = counts[s, a] / n[s, a] if n[s, a] else np.full(S, 1 / S)
            p[order[-1]] = min(1, p[order[-1]] + radius[s, a] / 2)
            for worst in order[:-1]:
                p[worst] = max(0, p[worst] - max(0, p.sum() - 1))
            Q[s, a] = reward[s, a] + p @ u
        if np.ptp(Q.max(axis=1) - u) < 1 / np.sqrt(t):
            return Q
        u = Q.max(axis=1)
