"""Which outside workload replaces which that has failed. Each is an executor of its own."""

from offerkit.model.runs import Executor, Run, Vacancy

_KEPT_LIVES = 2
_KEPT_VACANCIES = 64  # The run's record is stored with each new workload.


def leave_vacancy(run: Run, failed: Executor, now: float) -> None:
    lives = (*failed.follows, failed.attempts[-1].ran_for(now))
    vacancy = Vacancy(failed.group, failed.index, lives[-_KEPT_LIVES:])
    run.vacancies = (*run.vacancies, vacancy)[-_KEPT_VACANCIES:]


def fill_vacancy(run: Run, new: Executor) -> None:
    """Gives a new executor the oldest vacancy of its group, if there is one."""
    if vacancy := next((each for each in run.vacancies if each.group == new.group), None):
        new.follows = vacancy.lives
        run.vacancies = tuple(each for each in run.vacancies if each is not vacancy)
