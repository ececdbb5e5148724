"""`ampfix verify`: prove a migration by running it."""

from typing import Any

import click

from ampfix.cli import terminal, verify_options


@click.command(context_settings={"allow_interspersed_args": False})
@verify_options.shared
def verify(**given: Any) -> None:
    """Run a script, a notebook, `-m MODULE` or `torchrun ...` in float32 and mixed, and compare.

    Each value that has been through half precision gets a float32 shadow. Layers, gradients, stored
    state and logged numbers are compared with theirs, and every place at fault is named. After the
    steps, the training is cut short and the script runs on to its end.

    The script really runs, but cannot change your files: what it writes goes to a folder that the
    report names. Common trackers are switched off. Its other side effects happen: it can reach
    the network, and fills the download caches.

    Exits with 0 if the mixed run agrees with float32, and with 1 if not. An original that crashes
    is no failure.
    """
    from ampfix.cli import verify_json, verify_report
    from ampfix.verify import runner

    job = verify_options.Job.of(**given)
    with terminal.ProgressBar() as bar:
        done = runner.verify(
            job.program,
            job.workspace,
            job.rules,
            job.settings,
            job.limits,
            timing=not job.no_timing,
            show_path=job.show_path,
            progress=None if job.show_output else bar,
            on_output=job.on_output,
        )
    if job.form == "json":
        click.echo(verify_json.as_json(done))
    else:
        terminal.echo("\n".join(verify_report.as_text(done, job.all_layers)))
    job.save(done.observed, done.every_run, done.mixed)
    click.get_current_context().exit(0 if done.ok else 1)
