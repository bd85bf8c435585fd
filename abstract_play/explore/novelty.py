"""The exploration policy. It prefers rewards, what is new and gathering things, and walks to unfamiliar rooms."""

import numpy as np

from abstract_play.explore.familiarity import Familiarity
from abstract_play.explore.features import WEIGHTY, carried, is_seat, rewards
from abstract_play.explore.following import Follower
from abstract_play.explore.plans import Leg
from abstract_play.explore.rollout import Rollout, names_all
from abstract_play.explore.world_model import Effect

# The odds of a command, by what it promises.
_REWARD, _UNSEEN, _UNTRIED, _NEW_WAY, _NEW_PAIR, _RETRY, _RISK, _HARM = 300, 30, 30, 10, 3, 3, 0.3, 1e-4
_ANYTHING = 0.2  # It is shared among all the commands.
_GREEDS = (0.3, 3.0, 10.0)  # For gathering. Each rollout has one of these.
_SETTING_OFF, _WALKING_ON = 1.0, 3.0
_LEAD = 0.1  # The least odds from novelty for which a command that was not chosen is worth a return.
_SECOND_LOOKS = 0.1  # Share of the familiar states that are surveyed all the same.
_MOST_MOVES = 150  # Of exploring, unless its patience is longer.
_WAITS = 6  # In a row, to see what comes of something new.


class NoveltyPolicy:
    """Explores from where a rollout stands, until its patience or its moves are spent."""

    def __init__(self, rollout: Rollout, follower: Follower) -> None:
        self._follower = follower
        self._rollout, self._model, self._random = rollout, rollout.model, rollout.random
        self._known, self._greed = Familiarity(rollout), rollout.random.choice(_GREEDS)
        self._recalled = set(rollout.model.doubtful)  # Commands that are not to be chosen from memory again, by room.
        self._target: int | None = None
        self._visited: set[int] = set()  # Rooms, since the latest discovery.
        self._is_curious = True  # Whether to survey the next state, however familiar.

    def explore(self) -> None:
        """Plays to the end of the rollout."""
        rollout, patience = self._rollout, self._rollout.plan.patience
        until, last = rollout.moves + patience, rollout.moves + max(patience, _MOST_MOVES) * bool(patience)
        while not rollout.is_over and rollout.moves < last:
            self._is_curious |= (worth := self._known.catch_up()) > 0
            if worth >= WEIGHTY:
                until, self._target = rollout.moves + max(patience, _WAITS), None
                self._visited.clear()
            self._visited.add(rollout.sight.room)
            if (rollout.moves >= until and self._target is None) or not self._move():
                break

    def _move(self) -> bool:
        """Weighs the commands here, and plays one or sets off. False if the rollout should end.

        To survey is to find the valid commands. With previews, a familiar state makes do with remembered ones.
        """
        rollout, room, known = self._rollout, self._rollout.sight.room, self._known
        chance = known.unfamiliarity() + _SECOND_LOOKS * (self._target is None)
        self._is_curious |= any(map(is_seat, rollout.record.steps[-1].gained))  # From there, commands do other things.
        surveys = self._is_curious or not rollout.senses.can_preview or self._random.random() < chance
        self._is_curious, self._target = False, None if self._target == room else self._target
        if surveys:
            odds = self._survey()
        else:
            effects = self._model.effects.get(room, {}).items()
            odds = {
                name: self._use(effect)
                for name, effect in effects
                if (room, name) not in self._recalled and not _is_lump_sum(name, effect)
            }
        walking = _SETTING_OFF if self._target is None else _WALKING_ON
        (command,) = self._random.choices([*odds, None], [*odds.values(), walking])
        if command is None:
            if self._walk():
                return True
            if not (odds := odds if surveys else self._survey()):
                return False
            (command,), surveys = self._random.choices([*odds], [*odds.values()]), True
        if surveys:
            return self._try(command)
        self._recall(command)
        return True

    def _survey(self) -> dict[str, float]:
        commands = self._rollout.senses.commands()
        self._known.note_survey()
        return {command: self._odds(command) + _ANYTHING / len(commands) for command in commands}

    def _try(self, command: str) -> bool:
        """Plays a valid command. False after waiting in vain, which no trajectory should go on from."""
        rollout, room = self._rollout, self._rollout.sight.room
        rollout.record.pairs.update(pairs := self._known.new_pairs(command))
        step = rollout.play(command)
        self._is_curious = bool(pairs) and step.room == room
        if command == "wait" and pairs and rollout.senses.can_preview:
            for _ in range(_WAITS - 1):
                if not (rollout.is_over or self._known.is_new(step)):
                    step = rollout.play(command)
            return self._known.is_new(step)
        return True

    def _recall(self, command: str) -> None:
        """Plays a remembered command, if its preview is as it was."""
        rollout, room = self._rollout, self._rollout.sight.room
        self._recalled.add((room, command))
        then, now = self._model.effects[room][command], rollout.effect(command)
        if now and now.room == then.room and set(now.gained) & set(then.gained) and self._use(now) > _HARM:
            rollout.play(command)

    def _odds(self, command: str) -> float:
        """The odds of a valid command. One that promises something new is noted as a lead."""
        rollout, model, known, room = self._rollout, self._model, self._known, self._rollout.sight.room
        effect, tries, is_previewed = rollout.effect(command), rollout.tried[room, command], rollout.senses.can_preview
        if effect is None:
            last = rollout.record.steps[-1]
            is_opened = (
                last.news == 2 and not carried(last.gained + last.lost) and room == rollout.record.steps[-2:][0].room
            )
            promise = max(model.promise(command), WEIGHTY * (is_opened and command not in rollout.offered_before))
            lead = _UNTRIED * model.room_promise(room) * promise**2
            return self._noted(command, lead) / (1 + tries) ** 3
        odds = self._use(effect) * (is_previewed or not tries)
        if _is_lump_sum(command, effect):
            return min(odds, _RISK)
        if effect.ends or effect.reward < 0:
            is_first = effect.reward > 0 and not all(packed in model.table.columns for packed in rewards(effect.gained))
            return max(
                odds, self._noted(command, _UNSEEN * is_first), _HARM if is_previewed else _RISK / (1 + effect.tries)
            )
        if is_previewed:
            first, rare = known.novelty(command, effect)
            odds += self._noted(command, _UNSEEN * first) + _UNSEEN * rare
        else:
            odds += _RETRY * model.promise(command) / (1 + effect.tries + 2 * tries)
        if effect.room != room:
            is_new = not tries and (command, effect.room) not in model.ways.get(room, ())
            return odds + self._noted(command, _NEW_WAY * is_new)
        changed = {*effect.gained, *effect.lost} - carried(effect.lost)
        worth = max(map(model.table.weight, changed), default=0) if is_previewed else model.promise(command)
        worth = max(worth, WEIGHTY * (command == "wait"))
        return odds + _NEW_PAIR * worth * max(known.new_pairs(command).values(), default=0) ** 0.5

    def _use(self, effect: Effect) -> float:
        """The odds for what is known to be worth having: a reward, or features that this rollout has not had."""
        weight, fresh = self._model.table.weight, self._known.unheld(effect.gained)
        if effect.reward > 0 and rewards(fresh):
            return _RISK if effect.ends else _REWARD
        if effect.ends or effect.reward < 0 or effect.room != self._rollout.sight.room:
            return 0
        return self._greed * max(0, sum(weight(packed) ** 2 for packed in fresh) - sum(map(weight, effect.lost)))

    def _noted(self, command: str, odds: float) -> float:
        if odds >= _LEAD:
            rollout = self._rollout
            rollout.record.leads.setdefault((rollout.sight.room, command), (rollout.at, float(odds)))
        return odds

    def _walk(self) -> bool:
        """Takes one way towards a room that is unfamiliar or has something to gather. False if there is none."""
        rollout, here = self._rollout, self._rollout.sight.room
        goal = self._target
        routes = self._model.routes(here, rollout.features, self._follower.closed, goal)
        if goal is None or goal not in routes:
            if not (rooms := [room for room in routes if room not in self._visited]):
                self._visited.clear()
                return False
            odds = self._known.attraction(rooms, self._greed) / np.array([routes[room].cost for room in rooms])
            (goal,) = self._random.choices(rooms, (odds**2).tolist())
        has_moved = self._follower.follow(Leg(here, routes[goal].command, routes[goal].room), tries=2)
        self._target, self._is_curious = goal if has_moved else None, rollout.sight.room == goal
        return True


def _is_lump_sum(command: str, effect: Effect) -> bool:
    """Such a command is shunned, as rewards that come one by one can be planned for."""
    return effect.reward > 0 and names_all(command)
