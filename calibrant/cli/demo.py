"""This command runs the whole job on the loans that come with Calibrant."""

from calibrant.cli import options
from calibrant.cli.jobs import calibrated, ready_to_calibrate, show_comparison
from calibrant.cli.run import show_next_steps
from calibrant.cli.terminal import show, show_json, show_links, show_list, working
from calibrant.workspace.folders import state_folder


def demo(settings: options.Settings = None, json: options.Json = False) -> None:
    """Run the whole job on 4,454 real loans, and two simulated nights.

    \b
    Example:
      calibrant demo
    """
    with working() as progress:
        from calibrant.config import make_config, parse_settings
        from calibrant.demo import NIGHT_ROWS, SETTINGS, simulated_nights

        config = make_config(None, SETTINGS | parse_settings(settings or []))
        with ready_to_calibrate(config, is_demo=True) as dataset:
            summary = calibrated(config, dataset)
            progress.info("Simulating two nights")
            from calibrant.flows.reevaluation import replay

            path = state_folder("demo") / "simulated-nights.csv"
            simulated_nights(dataset, config).to_csv(path, index=False)
            watch = {
                "monitor.path": str(path),
                "monitor.model": f"{summary.name}/{summary.model_version}",
            }
            nights = replay(make_config(config, watch), NIGHT_ROWS)
    if json:
        show_json(summary.document() | {"simulated_nights": nights})
        return
    from calibrant.monitoring.summary import LoggedNight

    show_comparison(summary, dataset.notes)
    show("\nTwo simulated nights", "bold")
    titles = ("A quiet night", "Lower incomes and more bad loans")
    for title, night in zip(titles, LoggedNight.model_validate(nights).batches or (), strict=True):
        show(f"{title}: {night.status}")
        show_list([*night.alerts.values(), *night.advice], "  -")
    show_links({"Their report": nights["report"]})
    show_next_steps(summary)
