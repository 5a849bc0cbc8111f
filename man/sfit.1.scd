sfit(1)

# NAME

sfit - learn from Slurm jobs, and retry those that run out of memory or time

# SYNOPSIS

*sfit* _COMMAND_ [_OPTIONS_]

# DESCRIPTION

*sfit* keeps the history from which *sfit-sbatch*(1) forecasts, and runs the agent
that watches opted-in jobs. Both start by themselves after a submission; the
commands are for looking and steering. Each takes *--help*.

# COMMANDS

## sfit explain [--json] -- ARGS

Show what the wrapper would do with sbatch's _ARGS_, and submit nothing: the
forecast, the risk at the requested and the chosen limits, and the past jobs
that weigh most.

In the JSON, *stated* and *adjusted* each have *time_minutes* (0 for unlimited),
*mem_per_node_mb*, *mem_per_cpu_mb*, *cpus_per_task*, *job_name* and *array*, null where
unstated. *added_options* is what sbatch would also get. *stand_aside* is null, or
has a *reason* and a *detail*.

## sfit sync

Learn from *sacct*(1) now, and read the partitions' and QOS limits again. The
first sync goes back 90 days, a week at a time. A submission starts one in the
background _after_ it is made, so run this first if the job that you are about to
submit should profit from one that has only just ended unwatched.

## sfit import [--user NAME] [--soft-limits] FILE...

Learn from saved logs: sacct's text, or the Standard Workload Format; plain or
gzip; *-* for standard input. Importing twice changes nothing. Rows that cannot
be read are counted, and the first are named with their line and column. Times
without a zone are local.

Forecasts use only your own jobs. A log of one user is taken to be yours; in a
log of several, *--user* names you if your login name does not. *--soft-limits*
says that the site of an SWF log did not enforce time limits.

## sfit agent [--once | --stay]

Watch in the foreground until nothing is left to watch. *--once* polls once.
*--stay* keeps running, and waits its turn if another agent is at work.

## sfit status [--json] [--all]

Show the agent's heartbeat and the watched jobs: those unfinished or ended in the
last two days, or with *--all* every one. A job's *state* is *watching*, *retrying*,
*completed*, *failed*, *cancelled* or *forgotten*. The JSON also counts, under
*stood_aside*, each reason for which the wrapper did.

## sfit why JOB

Tell the story of a job (*123*) or an array task (*123_4*): what changed at
submission, how each attempt ended and on what evidence, and what came of it.

## sfit forget JOB...

Withdraw jobs or tasks from retry. A running attempt runs on. Use this for a job
that has already failed, since *scancel* leaves no trace on one.

# RETRIES

The agent retries a job that Slurm killed for memory or time, with more of what
ran out, within the caps of *sfit.toml*(5) and the limits of the partition and
QOS. The job keeps its id. The failed attempt's log is kept as _NAME_*.attempt1*,
and so on, unless the job appends to its log.

*A retried script runs again from its first line.*

No retry is made for a job that:

- completed, was cancelled, or failed for another reason;
- has *--wait*, *--no-requeue* or a *singleton* dependency, or resubmits itself;
- has an *afterany* or *afternotok* child, which deals with failure already;
- you have submitted again yourself, or that failed more than a week ago.

# FILES

_~/.config/sfit/config.toml_, _/etc/sfit/config.toml_
	Settings; see *sfit.toml*(5).

_~/.local/state/sfit/CLUSTER/_
	The history, and *agent.log*. An opted-in job's script and environment are
	kept here, readable only by you, while a retry is possible.

*XDG_CONFIG_HOME* and *XDG_STATE_HOME* move these, and *SFIT_HOME* replaces both.

# EXIT STATUS

0 on success, 1 on failure, 2 for a mistake on the command line.

# SEE ALSO

*sfit-sbatch*(1), *sfit.toml*(5), *sacct*(1)
