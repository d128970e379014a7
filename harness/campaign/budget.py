"""How much of a run's time goes to reducing."""

from tilefuzz.harness.campaign.groups import Bucket
from tilefuzz.harness.campaign.plan import Plan

# One reduction gets a fiftieth of the campaign, within these bounds.
LEAST_SECONDS, MOST_SECONDS = 20.0, 60.0
# A reduction starts only while all have had less than this of the time: a finding's first, and the rest.
FIRST_SHARE, LATER_SHARE = 0.6, 0.35
# A sample is a failure that a finding seems to explain. Few prove to be more, so they get no more than this.
SAMPLE_SHARE = 0.05
# What may be a new cause can be reduced for so long past the end.
GRACE_SECONDS = 20.0


class Budget:
    """Seconds are on the clock that the plan counts by."""

    def __init__(self, plan: Plan, jobs: int) -> None:
        self._plan, self._jobs = plan, 1 if plan.counts_cpu else jobs
        self._reducing = self._sampling = 0.0

    def allowance(self, bucket: Bucket, elapsed: float, is_urgent: bool) -> float:
        """Give the seconds for a bucket's next reduction, which are none while its kind has had its share."""
        if bucket.may_have_news:
            used, share, grace = (
                self._reducing,
                FIRST_SHARE if bucket.unreduced else LATER_SHARE,
                GRACE_SECONDS,
            )
        else:
            used, share, grace = self._sampling, SAMPLE_SHARE, 0
        if self._plan.is_timed and not is_urgent and used >= share * elapsed * self._jobs:
            return 0
        seconds = self._plan.seconds
        return min(max(LEAST_SECONDS, seconds / 50), MOST_SECONDS, seconds + grace - elapsed)

    def spend(self, seconds: float, is_sample: bool) -> None:
        self._reducing += seconds
        self._sampling += seconds if is_sample else 0
