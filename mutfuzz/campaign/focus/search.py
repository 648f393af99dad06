"""Choosing the next test of a focused campaign.

Each changed function gets its share of the tests. A test either follows a lead from the compiler's source, or varies
one that has reached the function, or explores as a campaign without a focus would.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from mutfuzz.backends import registry
from mutfuzz.backends.base import Atlas
from mutfuzz.backends.registry import Backend
from mutfuzz.campaign.focus.goals import Arm, Goal, Goals
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.sweep import NATIVE_WAY, call_of, is_a_call
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.model.change import Lead, Way
from mutfuzz.model.config import Config
from mutfuzz.model.matches import Matches, Tree
from mutfuzz.mutate.asks import asks
from mutfuzz.mutate.recipe import CALL, GROW, Recipe, RecipeStep

_TRIES_PER_LEAD, _MOST_LEAD_TRIES = 6, 240  # after which leads get only a small share
_SCOUTING_SHARE = 0.85  # of exploring tests; the rest go on, in case a change matters where it cannot be watched
_DEEPEST = 5
_SYMBOLIC_SHARE = 0.08
_OFF_HOST_COST = 3  # tests
# What varies the values that flow through a function, and leaves the operator that reaches it in place.
_VARYING = {"argument": 6.0, "sizes": 2.5, "dtype": 1.5, "inputs": 1.5, "weights": 0.5, "insert": 2.0, "output": 0.7}
_VARYING_ONNX = _VARYING | {"operand": 2.0, "opset": 1.0}


@dataclass
class FocusedSearch(MixedSearch):
    goals: Goals = field(init=False)
    atlas: Atlas = field(init=False)
    may_scout: bool = False
    matches: dict[str, Matches] = field(default_factory=dict)  # of each pass that a lead names, and that can run
    shares: Mapping[str, float] = field(default_factory=dict)  # of the targets, when it explores

    @property
    def _backend(self) -> Backend:
        return registry.named(self.choice.backends[0])

    def plan(self, rng: random.Random, kind: str, most: int) -> Plan:
        goal = min(self.goals.all, key=attrgetter("lag"))
        plan = self._plan_for(goal, rng)
        goal.tries += 1 if self._backend.target(plan.configs[0].target).is_host else _OFF_HOST_COST
        # Masking by operator would keep a user's pass from firing, and hide how often it is wrong.
        return replace(plan, configs=plan.configs[:most], avoid=plan.avoid and not self.choice.own_passes)

    def learn(self, tested: Tested, news: Sequence[str]) -> None:
        super().learn(tested, news)
        self.goals.learn(tested)

    def _plan_for(self, goal: Goal, rng: random.Random) -> Plan:
        leads = [] if self.aims else [lead for lead in goal.bearing.leads if self._can_follow(lead)]
        are_fresh = goal.lead_tries.total() < min(_MOST_LEAD_TRIES, _TRIES_PER_LEAD * (2 + len(leads)))
        is_open = not goal.tests or bool(goal.unreached)
        following = 0.0 if not leads else 1.0 if are_fresh else 0.3 if leads[0].passes else 0.1
        exploring = 0.35 if is_open else 0.1
        (how,) = rng.choices(["follow", "explore", "vary"], [following, exploring, 0.8 * bool(goal.arms)])
        if how == "vary":
            return self._varied(goal.some_arm(rng), rng)
        if how == "explore":
            plan = self._exploring(leads, rng)
            return replace(plan, scouts=self.may_scout and rng.random() < _SCOUTING_SHARE)
        (lead,) = rng.choices(leads, [lead.chance / (1 + goal.lead_tries[lead]) for lead in leads])
        goal.lead_tries[lead] += 1
        return self._following(lead, goal.lead_tries[lead] - 1, rng)

    def _can_follow(self, lead: Lead) -> bool:
        is_way_open = lead.way is None or (self._backend.name, lead.way) in self._swept_ways()
        is_target_open = not lead.target or lead.target in self.shares
        return is_way_open and is_target_open and all(name in self.matches for name in lead.passes)

    def _following(self, lead: Lead, tries: int, rng: random.Random) -> Plan:
        """A lead to an operator goes through its arguments in turn."""
        if lead.passes:
            return self._for_a_pass(lead.passes[0], rng)
        if not lead.way:
            return self._usual(rng, lead.target)
        ask = asks(lead.spelling)[tries % len(asks(lead.spelling))]
        recipe = call_of(lead.spelling, ask, self._some_seed(rng), rng)
        config = self._on(lead.way, rng, target=lead.target or Config.target.default)
        return Plan(recipe, (config,), avoid=True, compares=True)

    def _on(self, way: Way, rng: random.Random, **options: object) -> Config:
        return self._plain(rng, Config(way[0], backend=self._backend.name, decompose=way[1]).but(**options))

    def _usual(self, rng: random.Random, kind: str = "") -> Plan:
        kind = kind or rng.choices(list(self.shares), list(self.shares.values()))[0]
        return super().plan(rng, kind, 3)

    def _exploring(self, leads: Sequence[Lead], rng: random.Random) -> Plan:
        """Where the leads go to operators, mostly one call after another, on the ways in that they have."""
        lead = rng.choice(leads) if leads else Lead(1.0)
        if lead.passes:
            plan = self._usual(rng, "window" if "window" in self.shares else "")
            return replace(plan, configs=(self._as_chosen(rng, plan.configs[0].but(passes=lead.passes)),))
        ways = [lead.way] if lead.way else [way for _, way in self._swept_ways()]
        if lead.target or self.aims or not ways or rng.random() > (0.7 if lead.way else 0.4):
            return self._usual(rng, lead.target)
        return replace(self._next_calls(rng, self._backend.name, rng.choice(ways), 1)[0], packs=False)

    def _for_a_pass(self, name: str, rng: random.Random) -> Plan:
        """A mutant that begins with what the pass matches, as far as its source or the backend's feeds tell."""
        feeds = self._backend.space.FEEDS.items()
        fed = [(pattern, feed, names) for pattern, feed in feeds for names in feed.passes if name in names.split()]
        grown = self._grown(self.matches[name], rng) if self.seeds and (not fed or rng.random() < 0.5) else None
        passes: tuple[str, ...]
        if grown:
            step, way, passes = RecipeStep(GROW, rng.getrandbits(31), detail=grown[0]), grown[1], (name,)
        elif fed and self.seeds:
            pattern, feed, names = rng.choice(fed)
            shares = self._backend.space.WAY_SHARES if self.choice["route"] else feed.ways
            ways = self._ways(self._backend, Recipe("", 0), shares)
            step, way, passes = self._step(rng, {pattern: 1.0}), self._pick(rng, "way", ways), tuple(names.split())
        else:
            return self._exploring([Lead(1.0, passes=(name,))], rng)
        recipe = Recipe(self._some_seed(rng), rng.getrandbits(31), steps=(step,))
        return Plan(recipe, (self._on(way, rng, passes=passes),), avoid=True, compares=True)

    def _grown(self, matches: Matches, rng: random.Random) -> tuple[Tree, Way] | None:
        """One of its patterns, or a short chain of the operators that it names, in spellings for one way in."""
        if matches.trees and rng.random() < 0.85:
            tree = rng.choice(matches.trees)
        elif matches.operators:
            tree = Tree(rng.choice(matches.operators), (0,))
            for _ in range(rng.choice([0, 1, 1, 1, 2])):
                tree = Tree(rng.choice(matches.operators), rng.choice([(tree,), (tree,), (tree, 0), (1, tree)]))
        else:
            return None
        ways = [way for _, way in self._swept_ways() if way != NATIVE_WAY]
        for way in rng.sample(ways, len(ways)):
            offers = {name: [lead for lead in self.atlas.spellings(name) if lead.way == way] for name in tree.operators}
            if all(offers.values()):
                drawn = {name: rng.choices(leads, [each.chance for each in leads])[0] for name, leads in offers.items()}
                return tree.renamed({name: lead.spelling for name, lead in drawn.items()}), way
        return None

    def _varied(self, arm: Arm, rng: random.Random) -> Plan:
        """One of its examples with a mutation more, or with every mutation drawn anew."""
        recipe, config = rng.choice(arm.examples), arm.config
        first = recipe.steps[0]
        if rng.random() < 0.5 and len(recipe.steps) < _DEEPEST:
            varying = _VARYING_ONNX if recipe.native else _VARYING
            step = RecipeStep(rng.choices(list(varying), list(varying.values()))[0], rng.getrandbits(31))
            recipe = replace(recipe, steps=(*recipe.steps, step))
        elif first.mutation == CALL and first.family and (is_a_call(recipe) or rng.random() < 0.5):
            ask = first.detail if rng.random() < 0.5 else rng.choice(asks(first.family))
            recipe = replace(recipe, steps=(replace(first, number=rng.getrandbits(31), detail=ask),))
        else:
            recipe = replace(recipe, steps=tuple(replace(step, number=rng.getrandbits(31)) for step in recipe.steps))
        if not (self.choice["route"] or config.is_tuned) and rng.random() < _SYMBOLIC_SHARE:
            config = config.but(dynamic=not config.dynamic)
        compares = rng.random() < max(0.05, 1 / (1 + arm.compared))
        return Plan(recipe, (config,), avoid=True, compares=compares)
