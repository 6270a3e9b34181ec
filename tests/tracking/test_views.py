from calibrant.tracking.runs import DESCRIPTION, open_run
from calibrant.tracking.store import open_store
from calibrant.tracking.views import describe_latest, on_any_host, save_ranking


def test_the_description_keeps_one_line_of_each_kind_and_the_users_own_words(project):
    client = (store := open_store()).client
    with open_run(store, "loans", "comparison") as run:
        first = client.get_experiment(run.experiment).tags[DESCRIPTION]
        assert first.startswith(f"Latest comparison: {project['winner']} wins")
        client.set_experiment_tag(run.experiment, DESCRIPTION, f"Ask risk.\n\n{first}\nOr us.")
        link = on_any_host(save_ranking(run, "mine", "key"))
        for kind, text in (("night", "old"), ("comparison", r"a\1"), ("night", "new")):
            describe_latest(run, kind, f"[{text}]({link})")
    assert client.get_experiment(run.experiment).tags[DESCRIPTION] == (
        f"Ask risk.\n\nLatest comparison: [a\\1]({link})\nOr us.\n\nLatest night: [new]({link})"
    )
