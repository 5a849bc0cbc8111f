"""Random submissions, mostly valid, in the format of tests/data/sbatch-cases.jsonl."""

VALUES = {
    "time": ["3", "7", "2:30", "0:04:01", "0-0:5", "0-0:3:59", "09", "1:1", "0:0:1"],
    "mem": ["200", "1G", "300m", "2gb", "1500K", "512MB", "+64"],
    "mem-per-cpu": ["50", "120M", "1g", "70000k"],
    "cpus-per-task": ["1", "2", "3", "04"],
    "job-name": ["alpha", "b-2", "x=y", "two words", "it's", "hash#tag", "--mem", "ünï", "a\\b", "$HOME"],
    "array": ["0-3", "2-4%2", "7", "1,5"],
    "partition": ["short", "long"],
    "comment": ["note", "-t", "a b"],
    "output": ["/dev/null", "out-%j"],
    "ntasks": ["1", "2"],
}
MISTAKES = ["1.5G", "", "soon", "1:2:3:4", "-5", "2x", "1-", ":5", "5:", "1-2-3", "4 ", "1e3"]
LETTERS = {
    "time": "t",
    "cpus-per-task": "c",
    "job-name": "J",
    "array": "a",
    "partition": "p",
    "output": "o",
    "ntasks": "n",
}
VARIABLES = {
    "time": "SBATCH_TIMELIMIT",
    "mem": "SBATCH_MEM_PER_NODE",
    "mem-per-cpu": "SBATCH_MEM_PER_CPU",
    "job-name": "SBATCH_JOB_NAME",
    "array": "SBATCH_ARRAY_INX",
    "partition": "SBATCH_PARTITION",
}
FLAGS = [
    "--requeue",
    "--no-requeue",
    "--nice",
    "--nice=5",
    "-k",
    "-s",
    "--contig",
    "--ignore-pbs",
    "--parsable",
    "--propagate",
]
NOISE = [
    "",
    "# a comment",
    "   ",
    "##SBATCH -t 1",
    "  #SBATCH --mem=9",
    "#SBATCH",
    "#SBATCH # -t 1",
    '#SBATCH "" -t 1',
    "set -u",
    "#sbatch -t 1",
    "\t# indented",
]
FOREIGN = [
    "#PBS -l walltime=00:04:00",
    "#PBS -l mem=300mb,walltime=6:00",
    "#PBS -N fromPBS",
    "#PBS -l nodes=1:ppn=2",
    "#PBS -l pmem=1gb",
    "#PBS -j oe -V",
    "#PBS -t 1-2",
    "#PBS -l select=1:ncpus=4:mpiprocs=2",
    "#PBS -q long",
    "#PBS -l nodes=1,cput=5",
    "#PBS -l vmem=2gb,mem=1G",
    "#PBS -Z",
    "#BSUB -W 8",
    "#BSUB -M 300000",
    "#BSUB -J fromLSF -n 1,2",
    "#BSUB -M 80M",
    "#BSUB -R span",
]


def value_of(rng, name):
    return rng.choice(MISTAKES if name in ("time", "mem", "cpus-per-task") and rng.random() < 0.04 else VALUES[name])


def option(rng):
    if rng.random() < 0.15:
        return [rng.choice(FLAGS)]
    name = rng.choice(list(VALUES))
    value = value_of(rng, name)
    long = "--" + (name[: rng.randint(3, len(name))] if rng.random() < 0.2 else name)
    forms = [[f"{long}={value}"], [long, value]]
    if name in LETTERS:
        forms += [[f"-{LETTERS[name]}", value], [f"-{LETTERS[name]}{value}"], [f"-O{LETTERS[name]}", value]]
    return rng.choice(forms)


def quoted(rng, word):
    if rng.random() < 0.05:
        return word
    plain = [] if set(word) & set(" '#\\") else [word] * 4
    escaped = word.replace("\\", "\\\\")
    return rng.choice([*plain, f'"{escaped}"', "'" + escaped.replace("'", "\\'") + "'"])


def directive(rng):
    words = [quoted(rng, word) for _ in range(rng.choice([1, 1, 2])) for word in option(rng)]
    gap = rng.choice([" ", " ", "\t", "  ", "\n#SBATCH "])
    return "#SBATCH" + rng.choice([" ", " ", "\t", ""]) + gap.join(words) + rng.choice(["", "", " ", " # why", "#why"])


def generate(rng):
    header = [directive(rng) for _ in range(rng.randint(0, 3))] + rng.sample(NOISE, rng.randint(0, 2))
    if rng.random() < 0.35:
        header += rng.sample(FOREIGN, rng.randint(1, 2))
    rng.shuffle(header)
    case = {
        "script": "\n".join(["#!/bin/sh", *header, "true"]) + rng.choice(["\n", ""]),
        "env": {VARIABLES[name]: value_of(rng, name) for name in rng.sample(list(VARIABLES), rng.choice([0, 0, 1, 2]))},
        "argv": [word for _ in range(rng.randint(0, 2)) for word in option(rng)],
        "stdin": False,
    }
    source = rng.random()
    if source < 0.1:
        case["script"] = None
        case["argv"] += ["--wrap", "true -t 1"]
    elif source < 0.2:
        case["stdin"] = True
    else:
        case["argv"] += rng.choice([[], [], ["--"]]) + ["job.sh"] + rng.choice([[], [], option(rng)])
    return case
