sfit.toml(5)

# NAME

sfit.toml - settings of sfit and sfit-sbatch

# DESCRIPTION

Each of these overrides those before it:

. the defaults;
. _/etc/sfit/config.toml_;
. _~/.config/sfit/config.toml_, or _$SFIT_HOME/config.toml_;
. *#SFIT* lines in the script's header;
. environment variables.

The files are TOML; _share/sfit/config.example.toml_ is a commented one. A mistake
is named with its file, line and key. Until it is mended, *sfit* stops with that
message and the wrapper passes jobs to sbatch untouched.

# KEYS

*mode* = "protect" (*#SFIT mode=*, *SFIT_MODE*)
	*advise*, *protect* or *fit*; see *sfit-sbatch*(1).

*retry* = false (*#SFIT retry*, *#SFIT retry=no*, *SFIT_RETRY*)
	Opt in to retries.

*kill_budget* = 0.01
	In fit mode, the share of jobs, and of work, that cuts may kill.

*notes* = "terminal" (*#SFIT notes=*, *SFIT_NOTES*)
	When the wrapper speaks: *terminal*, *always* or *never*.

*disable* = false (*#SFIT off*, *SFIT_DISABLE*)
	Pass submissions to sbatch untouched.

*sbatch* (*SFIT_SBATCH*)
	The real sbatch. By default, the next one on PATH.

*cluster*
	The name under which state is kept. By default, the ClusterName in
	*SLURM_CONF* or a usual place for slurm.conf, or else "default". The agent
	refuses to act on state that another cluster filled.

## [caps]

A job keeps the caps that it was submitted with.

*attempts* = 5 (*#SFIT attempts=*)
	Attempts at a job or array task, the first included.

*boost* = 64 (*#SFIT boost=*)
	No limit is raised past this many times your request.

*core_hours* = 10000 (*#SFIT core_hours=*)
	What all the retries of a job or array task may reserve. A retry that only
	undoes a cut is not counted.

*cpu_boost* = 4 (*#SFIT cpu_boost=*)
	A retry gets at most this many times the CPUs that you asked for; 1 forbids
	more.

*partitions* = [] (*#SFIT partitions=a,b*)
	Other partitions that a retry may move to.

## [agent]

*notify* = []
	A command and its arguments, run without a shell when a retried job completes
	and when the agent gives up on one. Two more arguments follow: *rescue* or
	*surrender*, and the job's id. Standard input has JSON with *event*, *cluster*,
	*job_id*, *current_id*, *name*, *directory*, *attempts*, *requested*, *limits* and
	*outcome*. It gets 20 seconds. After a crash a notice may come twice.

*sentinel* = false
	Start no process on the login node. Each watched job is followed by a small
	job named sfit-sentinel (300M, 10 minutes), which does the agent's work when
	that job ends. Unwatched jobs are then learned only by sentinels and by
	*sfit sync*. Set *cluster* too if compute nodes find another slurm.conf.

*sentinel_options* = []
	More sbatch options for sentinels, such as a partition with a short queue.

*shortest_poll* = 5
	Seconds between polls just after something has happened.

*longest_poll* = 30
	Seconds between polls when nothing has; never over a third of MinJobAge.

## [history]

*days* = 90
	How far back a sync reads.

*sync_interval* = 120
	A submission starts a sync if the last began more than this many seconds ago.

# LOG SIGNATURES

A _signatures.toml_ beside either _config.toml_ adds to the shipped list of phrases
that the agent looks for in the last 32 KiB of a job's logs:

```
[[signature]]
name = "no licence was free"
text = ["License checkout failed"]
meaning = "incurable"
advice = "ask for one with --licenses"
```

*incurable* gives the advice and makes no retry. So does *allocation_failure*,
except at sites with VSizeFactor, where it earns more memory. *memory_kill* and *time_kill* are for
Slurm's own messages, should a site's differ.

# SEE ALSO

*sfit*(1), *sfit-sbatch*(1)
