sfit-sbatch(1)

# NAME

sfit-sbatch - submit a Slurm job with its memory and time limits corrected

# SYNOPSIS

*sfit-sbatch* [_SBATCH OPTIONS_] [_SCRIPT_ [_ARGUMENTS_]]

# DESCRIPTION

*sfit-sbatch* takes the arguments of *sbatch*(1) and has none of its own. It
forecasts the job's need from your past jobs, adds options that correct its
limits, and runs the next sbatch on PATH, which may be your site's own wrapper. Your script's file is never edited.

Standard output, the exit status, error messages, prompts and Ctrl-C work as they do without sfit.
_PREFIX/share/doc/sfit/_ has _guide.md_, with examples and a glossary, and the other pages that are named here.

# NOTES

Its own notes go to standard error, and only if that is a terminal. One line says what changed and
why. A note that was due on the same terminal within the last 15 seconds is left out, so a loop shows
each once. No note keeps a job from being submitted.

It warns of a job that is sure to fail, as far as the login node can tell:

- Its log is a folder or cannot be written, or the log's folder does not exist. Slurm makes a missing one
  from 23.02 on.
- The folder of *--chdir* does not exist. Neither folder is checked for a job with a dependency, whose
  parent may make it.
- The interpreter on the script's first line is missing.
- It asks for more time, memory, CPUs, nodes or GPUs than any of its partitions and limits allow.

It also warns of each directive that sbatch will silently ignore, of a likely failure that no limit will
fix, and of cores that will sit idle or be too few.

After sbatch's output, one line tells of your batch jobs that have failed in the last three days, however
they were submitted. Each is told of once. A watched job is named only when the agent gives up on it, and a
workflow manager's never is. The wrapper spends at most three seconds on this line.

# MODES

*advise*
	Change no limit; say what the other modes would do.

*protect* (the default)
	Raise a limit that is likely to be too low, within *raise_budget*; say what a cut
	would save.

*fit*
	Also cut a limit that is far too high. Cuts aim to kill at most 1% of all your
	jobs and work; the risk for one job can be much higher, and *sfit explain* shows
	it. So use this mode with retries. _model.md_ has the rules for raises and cuts.

A limit that you leave unstated is taken to be the site's default, once that is known. Memory changes in the form
that you wrote: *--mem*, *--mem-per-cpu* or *--mem-per-gpu*.

A raise keeps within the site's limits. If Slurm refuses the changed request, or keeps the job pending because of it,
your own request takes its place; see _limits.md_.

A cut of time is sent as *--time-min*, and *--time* stays: Slurm then shortens the job only
if that starts it sooner. Before 25.05.3, Slurm gives such a job no more than its minimum,
unless the site sets *SchedulerParameters=time_min_as_soft_limit*, so there time is not
cut; nor is an array's before 24.05.5. A shortened job that runs out of time counts as killed by a cut, and its retry has no
minimum. With *hard_time_cuts* in *sfit.toml*(5), *--time* itself is cut, on any Slurm.

# INPUTS

A job's need is scaled by the size of its input. The wrapper finds that from the script's
text, and never runs any of it. It counts:

- the paths that commands are given, whether they are written out or built from the script's
  arguments, its own assignments, those of a file that it sources, and the environment: _data/$1/reads.fq_, _$DIR/${S%.fq}.bam_;
- globs, and folders with what is under them;
- the files that start with a prefix, as in *plink --bfile cohort*, *bowtie2 -x index* and *gmx mdrun -deffnm md*;
- for an array, each task's own input. A task's files may be named by
  *SLURM_ARRAY_TASK_ID*, by an item of a shell array, or by a row of a sample sheet that
  *sed*, *awk*, *head*, *tail*, *cut*, *read* or *mapfile* picks;
- every argument of a script that is not a shell's, is longer than 64 KiB, or reads its own options.

It does not count what is written before it is read, such as a redirection's target or the value of
*-o*, *--out*... or a variable named like *OUT*; an argument that the script does not use; programs,
the script and its logs; the sample sheet itself; or the job's whole directory. A bare word with no
dot, slash or dash is not taken for a path. An output that a program gets as a plain operand counts
if it already exists.

The commands of every branch count. The input is unknown, and the job is sized by its family alone, in these cases:

- A program is given a path or a variable whose value the wrapper cannot work out, such as one from *ls -t*, from *find* or from
  either branch of an *if*. A value of the node or the moment, such as *$TMPDIR* or *$(date)*, is taken to be no input.
- The job has a dependency, and a file that it names is missing or empty, or has changed since sfit submitted its parent.
- The search passes one of the limits in _state.md_.

Generated scripts that differ only in a sample's name or path count as one script.

# PARAMETERS

A _parameter_ is a number among the arguments of the script or of a program in it, or the value of a variable that the
script reads or sets: *--batch-size 64*, *-j8*, *THREADS=8*. One without a name is called by its place, such as *$1*.
Once the need of a job's past runs has followed a parameter, the job is sized by its own value, and *sfit explain* names it.
That takes at least three values.

A seed or an id is no parameter. The wrapper knows one by a name with _seed_ in it, or one whose last word is such as _id_,
_index_, _run_, _fold_ or _sample_. A number whose name looks like that of a secret is not stored.

# ARRAYS

If the tasks of an array differ in their inputs or parameters, each gets the limits of one of at most six classes. The
array keeps its one id, its throttle and its children. It is submitted with the limits of its largest class, and with a
start time 15 seconds ahead unless you gave *--begin*. The wrapper then brings each other class down with one *scontrol
update*, and lifts the start time. In *protect* mode no task gets less than you asked for.

If an update fails, those tasks start with the larger limits. All tasks get the same limits under *--quiet*, and on a site
that has refused such an update in the last 30 days. All get the same *--mem-per-gpu*, which scontrol cannot change.

# MEASURING

With *#SFIT measure*, a _probe_, *sfit-probe*, runs beside the job and finds its _true use_: the memory that cannot be
reclaimed, which leaves out page cache. It samples all of the job's steps on its first node once a second, or less often
if that would take more than a quarter of a percent of a core. It never waits longer than the job has run so far. It
reads the job's cgroup, of version 1 or 2, or else adds up its processes. A job on several nodes is never cut by what it
sees. The node needs _/bin/bash_, and must see sfit's programs and be able to write to its state folder. If the probe is
missing there, hangs or cannot write, the job runs as usual and is not measured.

Slurm gets your script with one line added after the header. On the node that line starts the probe,
turns Slurm's copy back into your script, and runs it. So the script has its own interpreter, text,
line numbers, arguments, variables, signals and exit status, and *wait* does not wait for the probe. These differ:

- *scontrol write batch_script*, *sacct --batch-script* and a submit filter see the added line, and a first
  line that names bash. With *--wrap*, the probe's command stands before yours.
- The *Command* of *scontrol show job*, and the *SubmitLine* of *sacct*(1), name a file under _/proc_ in
  place of your script.
- *ps*(1) lists the probe. The job's variables come in another order, and bash may warn of a locale that the node lacks.
- Where Slurm's copy cannot be written, the script is read from _/dev/fd/9_, which is then its *$0*.

A job is not measured, and a note says so, if it runs in a container, if its interpreter is not on the login
node, or if it asks Slurm for its own script or command line. A workflow manager's jobs are not measured. If
your site refuses the changed script, your own is submitted.

# RETRIES

For a job that opts in, the wrapper adds *--requeue* and starts the agent. *A retried script runs again from its first
line.*

For a job with *#SFIT resume* it also adds *--open-mode=append*, unless you state a mode, and a line as under MEASURING.
Such a job's time is left alone. A note warns of a *--signal* that would reach nothing, and of a path in *progress=* or
*done=* that cannot be read.

If a job that opts in will not be retried, a note names the cause:

No retry at all
	The wrapper stands aside (see below). The job has *--wait*, *--no-requeue*,
	*--requeue=expedite* or a *singleton* dependency. It resubmits itself: one of its commands submits this
	script or requeues this job, which a mere mention of sbatch does not. The
	site's wrapper sent it to another cluster, or printed no id that is surely its own.

No more time
	It has *--time-min*, *--deadline* or *--time=0*.

No more memory
	It has *--mem=0* or *--mem-update*, or gets whole nodes and states no size.

A note also tells if the job repeats one that is being retried, or if its dependency is pointed at a parent's retry.

# WORKFLOW MANAGERS

With *workflow_managers = "raise"*, the jobs of Snakemake, Nextflow and Cromwell are raised, but never cut or retried.
sfit learns them by the name of their rule, process or call, so rules of one name in two workflows count as one. If an
earlier try has just failed, the wrapper waits up to ten seconds for accounting to record that. Since a manager may
parse standard error, notes go only to a terminal.

# WHAT IT LEAVES ALONE

The wrapper stands aside, and passes the submission to sbatch unchanged, for:

- jobs of Snakemake, Nextflow, submitit, dask-jobqueue, Parsl, Cromwell, Toil,
  clustermq, batchtools, AiiDA, Canu, JupyterHub and Open OnDemand, which look after
  their own, unless they are to be raised as above;
- heterogeneous jobs, and those with *--clusters*, *--test-only*, *--uid*,
  *--external* or *--export-file*;
- an option that Slurm 20.11 to 26.05 does not have, such as a plugin's, unless it is
  written as *--name=value*;
- a script typed at a terminal, in a named pipe, or larger than 16 MiB;
- any job while the settings have a mistake, or sfit's files take over a second to answer. A job that is known by then
  to have opted in is still watched.

Memory is left alone under *--mem=0* or *--mem-update*. A job that gets whole nodes, by *--exclusive*
or by its partition, is raised only if it states a size, and is never cut. Nor is a job
whose *srun* lines ask for memory. No job is cut below a size that its commands state,
such as *-Xmx8g*, *%MEM=48GB* or *sort -m 6G* for each thread.

Time is left alone under *--time-min*, *--deadline* or *--time=0*, and if the script
resubmits itself. Under *--signal* it is left alone at submission, but a retry may get more.
It is not raised inside a reservation.

# SCRIPT DIRECTIVES

*#SFIT* lines, such as *#SFIT retry mode=fit attempts=3*, stand in the script's header and start in the first column.
*sfit.toml*(5) lists the words.

A mistyped line draws a note with the spelling that was probably meant:

- If the marker is right and the meaning plain, the line is read as it was meant. A closing
  remark and stray punctuation are dropped, and *retry=3* is *retry attempts=4*.
- If the marker is wrong, as in *# SFIT* or *#SFIT:*, or the line is indented or follows a
  command, it is ignored.
- An unknown word or a bad value makes the wrapper stand aside.

To turn a line off without a note, write *##SFIT*.

# ENVIRONMENT

*sfit.toml*(5) names the variable of each setting, such as *SFIT_MODE=fit*. *SFIT_DISABLE=1* passes everything to sbatch
and records nothing. A job does not inherit *SFIT_RETRY* or *SFIT_CLOUD*.

# EXIT STATUS

That of sbatch; 127 if there is no sbatch.

# SEE ALSO

*sbatch*(1), *sfit*(1), *sfit.toml*(5)
