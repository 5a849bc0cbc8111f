sfit(1)

# NAME

sfit - learn from Slurm jobs, and retry those that run out of memory or time

# SYNOPSIS

*sfit* _COMMAND_ [_OPTIONS_]

# DESCRIPTION

*sfit* keeps the history from which *sfit-sbatch*(1) forecasts, and runs the agent that retries jobs.
_PREFIX/share/doc/sfit/guide.md_ has examples and a glossary, and
_recovery.md_ beside it has the rules for retries.

A _JOB_ is an id (*123*), some tasks of an array (*123_4*, *123_[4-7]*), a component of a heterogeneous job (*123+1*), or a
name, which means your latest job of that name in the last 30 days. Only *why* also tries a number as a name. The job
need not have been submitted through sfit.

# YOUR JOBS

## sfit status [--all] [--watched] [--json]

List your jobs that are in the queue or have ended in the last three days, except those that Slurm refused. An array has
one line, and a job's retries share its line. In a list of more than 20, so do jobs that are named alike and fared
alike. *--all* gives each its own line, and goes back 30 days. *--watched* asks Slurm nothing, and so is cheap to poll.
It lists only the watched jobs that are unfinished or have ended in the last two days, or with *--all* at any time.

First come the jobs that need attention: those that have failed and that you have not submitted again, those that
completed with a failed step or a fatal error, those that will miss their time limit or seem to hang, and those that are _blocked_ until somebody acts, such as the child of a failed
job. An array's failures are grouped by their error. The latest five jobs get the advice of *sfit why*, and so do as many more as can be judged in about two seconds (30 with *--all*). The rest are referred to that command.

A running job is shown with its progress, if its log has a counter; see _progress.md_. Of very many, each call reads the logs
that it has time for, those that have waited longest first.

If accounting is silent, *status* and *why* show what they know after about four seconds. If it is only slow, they wait
up to a minute.

## sfit why [JOB | --log FILE] [--verbose] [--json]

Say how a job ended, why it waits and whether it can ever start, or how far it is and how much memory it is using. Without _JOB_, it is the job that failed last.
If accounting has yet to record a failure, it is given five seconds to do so.

The advice comes from rehearsing *sfit retry*: first the plain command, then *--edited*, then *--mem* or *--time* with
twice the limit, in another partition if its own allows no more. The first that would be accepted is offered, or else the refusal is shown. A job of *srun* or *salloc*
gets a size to ask for.

The command that failed and the lines of the log that say most follow, and then what sfit did and on what evidence. A log that another job may
have written is never taken for the cause. It is left out, or shown with a warning if the only doubt is that the
controller has forgotten the job. Tasks that fared alike share a line. *--verbose* leaves no task out, and adds the
costs that were weighed for each retry.

For a job with *#SFIT measure*, each attempt's memory is drawn as a line of blocks, in which a full block is the
limit. A running job's line may be ten minutes old.

*--log* names the cause of a failure from its log alone, without asking Slurm. Only the last 128 KiB count. *-* is standard input,
of up to 256 MiB. A file that is not text is refused. The cause is *unknown* if the log does not end in an error that sfit knows.
The JSON has *outcome*, *cause* and *evidence* as for a job, and *advice*. Its *next* is always null, and its *progress* is where the log ends.

## sfit logs [JOB] [-f | --follow]

Print a job's logs, those of its earlier attempts first. Without _JOB_, it is your latest job. If there are several files,
as for an array, a line *==> FILE <==* stands before each. *--follow* waits for the job to start, and goes on through its
retries and segments until the last has ended. On a terminal, a log may set colours and redraw a line, and nothing more. A file without the job's id in its name is left out if it is dated before the job started, and is shown
with a warning if it is dated after the job ended.

## sfit wait JOB...

Return when the last attempt of each job has ended, or when it can never start unless you act. The exit status is 0 only
if every named task has completed. Like *logs*, it leaves the job alone if you interrupt it. A watched job that fails at once, while other runs of its script are in the queue, is given
five minutes in which its node may be found bad and the job retried.

## sfit retry JOB... [--edited | --original] [--force] [--mem SIZE] [--time TIME] [--dry-run] [-- OPTIONS]

Run an ended job again, and watch it and its waiting dependents from then on. A job that ran out of memory or time gets
more, within the caps of *sfit.toml*(5), which start afresh. Any other runs unchanged, and still waits for any parent or
start time that it had. Of an array, only the tasks that failed, were cancelled or never started run again, and those still in the queue are watched. Those that *stop_after* has held are released.
A job is
refused if it is running, heterogeneous, or being retried already, or if you have requeued it. So is a rerun
that could never start, and the message then names a partition that fits.

*--edited*, *--original*
	Run the script as its file is now, or as the job had it. If the file has changed,
	and no limit ended the job, you must give one of these.

*--force*
	Run the job though it has completed, though you seem to have submitted it
	again, or though sfit expects that it cannot start.

*--mem* _SIZE_, *--time* _TIME_
	Set the limits yourself; they may pass the caps. The memory is for each node.

*--dry-run*
	Only show the choice.

*--* _OPTIONS_
	Add options of *sbatch*(1), as in *sfit retry 123 -- -p gpu --gres=gpu:1*.

Once the controller has forgotten a job, it runs from the wrapper's copy of its submission, or from Slurm's if
accounting keeps scripts and environments. With no copy, the command is only shown for you to check. *--edited* then
runs the file with your present environment, unless it uses a variable that is not set. Accounting drops quotes, so a
forgotten job of plain sbatch cannot be run again if it had several script arguments, or an option that may have had
spaces.

The exit status is 0 if each job runs again, whether by this command or an earlier one.

## sfit watch JOB...

Opt a pending or running job in to retries. If there is no copy of its
submission, it is retried only while the controller still holds it. A site can forbid this by locking *retry = false*.

## sfit forget JOB...

Withdraw jobs from retry, and take them off the list of those that need attention. A retry that is still waiting is
cancelled. A running attempt runs on, unless it is on a cloud target.

## sfit explain [--json] -- ARGS

Show what the wrapper would do with sbatch's _ARGS_, and submit nothing: the
forecast, the risk at the requested and the chosen limits, the past jobs
that weigh most, the chance of each outcome, and the cores that the job will keep busy. It names the input or the
parameter that it went by, and lists the classes of an array's tasks.

In the JSON, *stated* and *adjusted* each have *time_minutes* (0 for unlimited),
*mem_per_node_mb*, *mem_per_cpu_mb*, *cpus_per_task*, *job_name* and *array*, null where
unstated. *added_options* is what sbatch would also get. *stand_aside* is null, or
has a *reason* and a *detail*. *forecast* has the figures, and *measure* says whether the job would be measured. *no_retry* gives, for
*memory* and *time*, why running out would bring no retry. *input_bytes* is null if the input is not known. *classes* has the
*tasks*, *time_seconds* and *memory_mb* of each class of an array, and is empty if all tasks get the same. Each limit's forecast
has the *parameter* that its need follows, or null.

# SETTING UP

## sfit setup [--yes] [--mode MODE] [--retry] [--hook HOOK] [--shell SHELL] [--undo]

Learn your past jobs, show what each mode would have done to them, and ask what to write: the mode and retries to the
config, and a hook to the start-up file of bash, zsh, fish or tcsh. The hook is a *link* named sbatch on PATH, which
scripts see too; an *alias*, for only what you type; or *none*. *--yes* asks nothing, and takes the link.

*--undo* takes back what setup wrote. It keeps the history if you had one before, or have submitted jobs through sfit since.

## sfit doctor [--json]

Check the settings, Slurm, the state folder and the agent, and say how to mend each fault; the exit status is then 1. It
also counts the submissions that the wrapper left alone, and lists recent jobs that opted in to retries and will not get
them.

## sfit completion SHELL

Print the completion script for *bash* or *zsh*. An install has both under _share/_.

## sfit sync

Learn from *sacct*(1) now, and read the site's limits again. Submissions also start this in the background.

## sfit import [--user NAME] [--soft-limits] [--no-page-cache] FILE...

Learn from saved logs; see LOGS. Importing twice changes nothing. Forecasts use only your own jobs. A log of one user is
taken to be yours; in a log of several, *--user* names you if your login name does not.

## sfit agent [--once | --stay]

Watch in the foreground until nothing is left to watch. *--once* polls once. *--stay* keeps running, and waits its turn
if another agent is at work. Any other command but *doctor* and *completion* revives an agent that died with work to do.

# STUDYING PAST JOBS

## sfit report [LOG] [--since WHEN] [--all-users] [--by GROUP [--only NAME]] [--top N] [--soft-limits] [--no-page-cache] [--json | --csv] [--html FILE]

Show, for each family of jobs, what it asked for and used, its failures, and a header that would suit it. Then show what
sfit has spent and saved, beside its budgets. Without a _LOG_, it syncs first.

Requests and use are medians, and only completed jobs count toward the use. A job's failure is counted by its first
attempt, and includes a step that was killed for memory. Jobs that resume, or run to their limit on purpose, are counted
as *to_limit* and *core_hours_to_limit*, and not as lost work. The suggested header has the limits of fit mode, rounded
up, and never less than one of the family's jobs has used.

Of your own history, the failed runs whose logs sfit has read are also counted by cause, as *causes* in the JSON. It reads
those of watched jobs, and of the wrapper's other jobs if their names have the job's id.

A memory figure such as *<4G* may include page cache, so the job needed at most 4G. A family with *#SFIT measure* shows its
true use instead. The JSON and the CSV count the two kinds as *memory_upper_bounds* and *memory_true_uses*.

GPU use is shown where accounting has *gres/gpuutil* and *gres/gpumem*, which takes Slurm 23.02 and NVML or RSMI. Slurm
records only the peak: GPU PEAK in the tables, and *peak_gpu_efficiency* in the JSON. GPUs sat _idle_ if their job ran
for five minutes and they were under 1% busy in each step. Slurm does not measure MIG devices, so their jobs may be
called idle wrongly.

*--since* _WHEN_
	A date, or a span such as *30d*.

*--all-users*
	Add other users' jobs, from imports and from accounting. What sfit has done for them is known
	only under *mark_jobs*; otherwise it reads "not known", or null.

*--by* *user*|*account*|*partition*, *--only* _NAME_
	Rank everyone's jobs in those groups by the core-hours of failed attempts, each with its unused memory and its worst
	families. The CSV then has a row for each group, and the JSON has *groups*. *--only* shows all families of one group.

*--top* _N_
	The rows of the table; 25 by default. The JSON and the CSV have every row. Tables are plain in a pipe or under *NO_COLOR*.

*--html* _FILE_
	Write one page with plots, which needs no network. It has up to 1,000 families and 500 groups.

*--for* *nextflow*|*snakemake*
	Print that workflow manager's configuration instead, as the next section describes.

## sfit report --for MANAGER [FILE...] [--since WHEN] [--all-users] [--soft-limits] [--no-page-cache]

Print limits of memory and time for each process of Nextflow or each rule of Snakemake, as that manager's own
configuration. A second attempt gets twice the limits, and a third gets three times or the former limit, if that is
known and higher. Comments say what each limit rests on, or why there is none.

For *nextflow*, pass the output with *-c*. A process with a limit is retried twice after any failure, in place of its own
*errorStrategy*. The pipeline's *resourceLimits* still hold. A selector without a colon also holds for that process's
aliases.

For *snakemake*, save the output as _sfit.smk_, and end the Snakefile with *include: "sfit.smk"*. It sets *mem_mb* and
*runtime*, and outranks the rules' own resources and *--set-resources*. It also updates *mem*, *mem_mib* and
*mem_mb_per_cpu* where a rule has them. A rule with a limit gets at least two retries; from Snakemake 8 on, that takes the
place of *--retries*.

Without a _FILE_, the runs come from your history. Each _FILE_ is one of the following, plain or gzip, and a row that
cannot be read in a trace or a benchmark is an error.

A saved log
	Nextflow's jobs are those with names such as *nf-ALIGN\_(liver)* or *nf-MULTIQC*. Slurm's names have lost their
	colons, so the selector takes either character for each underscore. Snakemake's jobs are those with names such as
	*snakejob.align.3.sh*, or with *rule_align* in their Comment or SubmitLine. The history knows the second kind only if
	they went through the wrapper.

A trace of Nextflow's
	It needs *name* or *process*, and *peak_rss* or *realtime*, with any separator, in units or raw. Exit status 137
	counts as a kill for memory, and 140 as one for time. Add *memory* and *time* to *trace.fields*, so that the trace shows
	the former limits, and those at which a task was killed. A cached task counts once.

A benchmark of Snakemake's
	It is a table or JSON lines, and each repeat is a run. Its rule is its *rule_name*, which *--benchmark-extended*
	writes. Otherwise sfit matches its path to the *benchmark:* directives of _Snakefile_ or _workflow/Snakefile_ and of the
	files that they include. Where a directive computes its path, the rule's name must be a word of that path. Without a
	Snakefile, the path below _benchmarks/_ must have the form _RULE/SAMPLE.tsv_, _SAMPLE.RULE.benchmark.txt_ or _RULE.tsv_.
	A file whose rule stays in doubt is left out, and a note says so.

A Snakefile, or a file whose name ends in _.smk_
	Its directives are used in place of those in the current folder.

A folder
	All traces or benchmarks in it and below it are read.

A limit takes three runs that completed with a known use or were killed. Completed runs of unknown use must not outnumber them.
With _n_ measured runs, memory is 1.1 × (1 + 1/√_n_) times the largest peak, and time is 2 × (1 + 1/√_n_) times the longest
run. Neither grows past a limit that sufficed, unless that left under a tenth of memory or a quarter of time to spare. A run
that went further than any other and did not finish sets the limit to at least twice what it reached. Benchmarks leave out
Snakemake itself, so 256M is added for that. The least limits are 256M and 10 minutes. A rule gets no memory limit if its jobs
span nodes, or if a task was killed at an unknown limit and never completed.

Once sfit has synced, time grows no further than the runs' partitions allow, or than the longest partition does where the
files name none. Memory has no such ceiling. *--since* goes by a file's date where its rows have none.

## sfit replay [LOG] [--mode MODE] [--retry] [--soft-limits] [--json]

Show what sfit would have done to the jobs of a log, or of your own history, beside four simple rules. _benchmarks.md_
defines the figures. The model is never one that *sfit train* fitted to your history. Time is cut only with *hard_time_cuts*.
*--retry* also retries the jobs that are killed. *--decisions* _FILE_ writes a CSV row for each attempt, *--model* _FILE_ tries another model, and
*--ignore-names* hides the jobs' names.

## sfit simulate LOG [--cpus N] [--share SHARE] [--soft-limits] [--json]

Run a site's log through a simulated queue, with and without sfit, and show delay, wait, bounded slowdown and utilisation.
_benchmarks.md_ has the method. The machine has *--cpus*, or else the log's MaxProcs, or
else the most that the log has in use at once. *--share 0.1* has only a tenth of the users take part.
Under *--soft-limits*, the owner of a killed job without sfit submits it again with twice as much.

## sfit features [LOG] [--rows FILE] [--json]

Rank what predicts memory, CPU use, run time and failure, by linear regression, lasso and ridge. The fits see only jobs
that had ended before the last 30% began, and are scored on those, by R² or accuracy. Linear regression can give
features that go together large weights of opposite sign. *--rows* writes the features as CSV.

## sfit train [LOG | --all-users] [--soft-limits] [--output FILE]

Refine the model on the older four fifths of your history, of a log, or of the whole cluster's accounting. The result is
kept only if it does better on the latest fifth. It takes 200 jobs or more, and a burst of like jobs counts as only a
few. To undo it, delete _model.json_ from the state folder. *--output* writes the model elsewhere.

# THE CLOUD

## sfit migrate JOB [--to NAME] [--dry-run]

Move a watched job to the target NAME, or else to the cheapest. It must
be pending, or have been given up on for lack of memory or time in the last week.
It needs no *#SFIT cloud*, but keeps within the budget. A pending job starts there at
once, whatever its *--begin*. *--dry-run* only shows each target's price, or why it declines.

## sfit targets [--json]

Check that each cloud target can be used, and show its learned wait and success rate.

# JSON FOR SCRIPTS

The output of *why --json* and *status --json* is stable. *why* prints one job, or null if none was named and none has
failed. Times are seconds since the epoch. A job has these members:

*job_id*, *name*, *submitted*
	As it was first submitted.

*current_id*, *target*
	The id of its latest attempt, and the cloud target of that or null.

*watched*, *needs_attention*
	True or false.

*state*
	For a watched job: *watching*, *retrying*, *away* (on a remote target), *completed*, *failed*, *cancelled* or
	*forgotten*. For any other: *pending*, *blocked*, *running*, *completed*, *failed*, *cancelled*, *ran to limit* or
	*unknown*.

*attempt*, *retries*, *segments*
	The latest attempt's number, and how often the job was retried and has resumed.

*requested*, *limits*
	The first request and the latest limits, each with *time_minutes* and *memory_mb* for the whole job, or null where not
	known.

*outcome*
	A sentence for people, or null before the end. Its wording may change.

*cause*
	Null if nothing went wrong. Otherwise *memory*, *gpu_memory*, *time*, *hang*, *node*, *disk*, *missing_file*,
	*missing_software*, *permission*, *licence*, *network*, *request* (the job asked Slurm for the wrong thing), *program*
	(its own error), *preempted*, *cancelled* or *unknown*.

*evidence*, *next*
	A list of lines from accounting and the log, and the advised command or null.

*progress*
	Null, or for a running job whose log has a counter, *done* from 0 to 1 and *seconds_left*. The latter is null where
	the pace is not known. The job may need longer, since a counter may cover only one stage of it. It is null for an array of several tasks; name one, as in *sfit why 123_4 --json*.

*tasks*
	Null, or an array's count of tasks in each state. An array's *state* is that of a task which is still under way, and
	its *cause* that of one which has failed.

*status* prints an object with these members:

*jobs*
	The jobs that it would list.

*agent*
	*running*, and its *host*, *pid* and *heartbeat*, or null for each.

*cloud*
	The *month*, its *budget*, and what is *spent* and *reserved*.

*not_retried*
	The *job_id*, *name* and *no_retry* (as for *explain*) of each job that opted in and will not get every retry.

*stood_aside*
	A count for each reason that made the wrapper leave a submission alone.

# LOGS

A _LOG_ is sacct's text, its *--json* of Slurm 21.08 to 26.05, or the Standard Workload
Format, plain or gzip. Dumps may be joined. *-* is standard input, which is first copied to *TMPDIR*.

Any delimiter, column order or unit that sacct can write will do. So will a table that went through pandas or a
spreadsheet, with its rows in any order. Times are 2026-01-31T14:05:09 (local, unless they have a zone) or epoch
seconds. Rows that cannot be read, or could be read in two ways, are counted, and the first are named. A log
without NTasks gives no cut for jobs that have *srun* steps.

A log does not show how its site was set up, so two options say that:

*--soft-limits*
	The site did not enforce limits. A job that used 6G of a 4G request then needed 6G, and not 4G at most.

*--no-page-cache*
	MaxRSS leaves out page cache, so a peak is a true need. Otherwise a peak can lower a request, but only a kill can raise
	one.

# FILES

_~/.config/sfit/config.toml_, _/etc/sfit/config.toml_, _PREFIX/etc/sfit/config.toml_
	Settings; see *sfit.toml*(5).

_~/.local/state/sfit/CLUSTER/_
	The history, copies of submissions, and *agent.log*; see _state.md_.

*XDG_CONFIG_HOME* and *XDG_STATE_HOME* move these, and *SFIT_HOME* replaces both.

# EXIT STATUS

0 on success, 1 on failure, 2 for a mistake on the command line.

# SEE ALSO

*sfit-sbatch*(1), *sfit.toml*(5), *sacct*(1)
