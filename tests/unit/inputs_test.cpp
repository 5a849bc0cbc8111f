#include "agent/slurm/site_query.hpp"
#include "common/os/process.hpp"
#include "common/state/snapshot.hpp"
#include "common/state/spool.hpp"
#include "policy/watch/job_updates.hpp"
#include "policy/watch/recorded_run.hpp"
#include "tests/unit/support.hpp"
#include "wrapper/job/identity.hpp"
#include "wrapper/shell/input_files.hpp"

#include <fmt/core.h>

#include <fstream>

namespace sfit::test {
namespace {

/// A folder of samples, whose files' sizes tell which of them were counted.
struct Samples {
    TemporaryFolder folder;
    Words variables;

    Samples() {
        for (const auto& [name, size] : std::map<std::string, size_t>{{"data/A/reads.fq", 1},
                                                                      {"data/B/reads.fq", 20},
                                                                      {"data/C/reads.fq", 300},
                                                                      {"1.fq", 4000},
                                                                      {"2.fq", 50000},
                                                                      {"old.bam", 600000},
                                                                      {"tool.py", 7},
                                                                      {"slurm-7.out", 7}})
            replace_file(path_in(folder.path, name), std::string(size, 'x'));
        replace_file(folder.path + "/ids.txt", "A\nB\nC\n");
        replace_file(folder.path + "/sheet.csv", "id,path\n1,data/A/reads.fq\n2,data/B/reads.fq\n3,data/C/reads.fq\n");
    }

    Identity identity(const std::string& body, Words words = {"job.sh"}, const std::string& shell = "bash") const {
        words.insert(words.begin(), "--chdir=" + folder.path);
        return identity_of(
            read_submission(read_command_line(words), "/jobs/job.sh", "#!/bin/" + shell + "\n" + body + "\n", {}),
            variables);
    }

    double bytes(const std::string& body, const Words& words = {"job.sh"}) const {
        return identity(body, words).input_bytes;
    }
};

JobRecord timed_out_after(Seconds limit, const SubmissionRecord& record) {
    JobRecord attempt{.id = record.job_id, .submitted = record.job.submitted, .limits = {limit, {100}}};
    attempt.state = JobState::timeout;
    attempt.started = attempt.submitted;
    attempt.ended = attempt.started + limit;
    attempt.elapsed = limit;
    return attempt;
}

SubmissionRecord hour_long_job() {
    const Resources request{Minutes(60), {100}};
    return {.token = "abc",
            .job_id = "7",
            .job = {.identity = {"align", 0xa1, ~0ULL, 3},
                    .request = request,
                    .submitted = Instant(std::chrono::days(20000))},
            .granted = request};
}

} // namespace

TEST_CASE("an input is found however the script builds its path") {
    Samples samples;
    samples.variables = {"DIR=data"};
    const std::string body = GENERATE(
        "align data/$1/reads.fq", "align \"data/${1}/reads.fq\" > out.sam", "S=$1\nF=$DIR/$S/reads.fq\nalign -i $F",
        "align data/B/reads.fq", "align <data/$1/reads.fq", "align --in=data/$1/reads.fq", "align data/$1",
        "align data/$1/*.fq", "align data/$1 data/$1/reads.fq ./data/B/reads.fq", "cd data/$1\nalign reads.fq",
        "n=$(wc -l data/$1/reads.fq)", "hold $(($(stat -c %s data/$1/reads.fq) / 10))", "align data/${2:-B}/reads.fq",
        "F=data/$1/reads.bam\nalign ${F%.bam}.fq", "srun -n 2 python tool.py data/$1/reads.{fq,fa}",
        "align <(zcat data/$1/reads.fq)", "for s in \"$@\"; do align data/$s/reads.fq; done",
        "align data/$(basename /x/$1.txt .txt)/reads.fq", "cp data/$1/reads.fq old.bam\nalign old.bam");
    CAPTURE(body);
    CHECK(samples.bytes(body, {"job.sh", "B"}) == 20);
}

TEST_CASE("outputs, programs, logs and unused arguments are not inputs") {
    const Samples samples;
    const std::string body = GENERATE(
        "align $1", "align $1 >$2", "align $1 -o $2", "align --output=$2 $1", "align $1 --out-file \"$2\"",
        "OUT=$2\nalign $1 $OUT", "align $1 >>$2\nindex $2", "rm -f $2\nalign $1 | tee $2", "echo $2\nalign $1",
        "[ -e $2 ] || align $1", "awk '{print $2}' $1", "python tool.py $1 slurm-7.out . /dev/null", "align I=$1 O=$2");
    CAPTURE(body);
    CHECK(samples.bytes(body, {"job.sh", "1.fq", "old.bam"}) == 4000);
}

TEST_CASE("arguments that a script passes on or parses are judged as a program's") {
    const Samples samples;
    const Words call{"job.sh", "-i", "1.fq", "-o", "old.bam"};
    CHECK(samples.bytes("align \"$@\"", call) == 4000);
    CHECK(samples.bytes("while getopts i:o: flag; do :; done\nalign $IN", call) == 4000);
    CHECK(samples.identity("import sys", call, "python3").input_bytes == 4000);
    CHECK(samples.bytes("shift\nalign $1", call) == 4000);
    CHECK(samples.bytes("align", {"--export=ALL,READS=1.fq,OUT=old.bam", "job.sh"}) == 4000);
}

TEST_CASE("an array's input is that of its largest task") {
    const Samples samples;
    const std::string body =
        GENERATE("S=$(sed -n \"${SLURM_ARRAY_TASK_ID}p\" ids.txt)\nalign data/$S/reads.fq",
                 "S=`head -n $SLURM_ARRAY_TASK_ID ids.txt | tail -1`\nalign data/$S",
                 "align $(awk -F, -v id=$SLURM_ARRAY_TASK_ID '$1==id {print $2}' sheet.csv)",
                 "align $(awk -F , \"NR==$SLURM_ARRAY_TASK_ID+1 {print \\$2}\" sheet.csv)",
                 "ROW=$(sed -n $((SLURM_ARRAY_TASK_ID + 1))p sheet.csv)\nalign $(echo $ROW | cut -d, -f2)",
                 "IFS=, read -r id path < <(tail -n +2 sheet.csv | sed \"${SLURM_ARRAY_TASK_ID}q;d\")\nalign $path",
                 "mapfile -t IDS <ids.txt\nalign data/${IDS[$SLURM_ARRAY_TASK_ID-1]}/reads.fq",
                 "FILES=(data/*/reads.fq)\nalign \"${FILES[SLURM_ARRAY_TASK_ID - 1]}\"",
                 "IDS=(none A B C)\nalign data/${IDS[$SLURM_ARRAY_TASK_ID]}",
                 "align $(ls data/*/reads.fq | sed -n ${SLURM_ARRAY_TASK_ID}p)");
    CAPTURE(body);
    CHECK(samples.bytes(body, {"--array=1-2", "job.sh"}) == 20);
    CHECK(samples.bytes(body, {"--array=1-3", "job.sh"}) == 300);
    CHECK(samples.bytes("align $SLURM_ARRAY_TASK_ID.fq", {"--array=1-3", "job.sh"}) == 50000);
}

TEST_CASE("a script that is cut short or goes in circles has no more input than it names") {
    const Samples samples;
    std::filesystem::create_directory_symlink("..", samples.folder.path + "/data/A/up");
    CHECK(samples.bytes("align data/") == 321);
    const std::string body =
        "A=(1.fq $(echo `echo ${B[$((1/0))]:-${C%%/*}}`)) ; read x < <(awk '{' ) <<< \"$A\"; for\ncd\nalign $A$A \\";
    for (size_t length = 0; length <= body.size(); ++length) CHECK(samples.bytes(body.substr(0, length)) <= 4000);
}

TEST_CASE("each task has its own input, and a task without one is not taken to have the others'") {
    const Samples samples;
    const Identity array =
        samples.identity("align data/$(sed -n ${SLURM_ARRAY_TASK_ID}p ids.txt)/reads.fq", {"--array=1-4", "job.sh"});
    for (const auto& [task, bytes] : std::map<int, double>{{1, 1}, {2, 20}, {3, 300}})
        CHECK(array.in_group(array.group_of(task)).input_bytes == bytes);
    CHECK(array.in_group(array.group_of(4)).input_bytes == 0);
    CHECK(samples.identity("align 1.fq --chunk $SLURM_ARRAY_TASK_ID", {"--array=1-4", "job.sh"}).groups.empty());
}

TEST_CASE("a large folder is counted whole, or is unknown") {
    const Samples samples;
    const auto fill = [&](int count) {
        make_folder(samples.folder.path + "/many");
        for (int i = 0; i < count; ++i) std::ofstream(fmt::format("{}/many/{}.fq", samples.folder.path, i)) << 'x';
    };
    const std::string body = GENERATE("align 1.fq many/", "align 1.fq many/*.fq");
    fill(3000);
    // A busy machine may run out of time for it.
    CHECK(holds(std::array{0.0, 7000.0}, samples.bytes(body)));
    InputFiles files(true);
    CHECK(files.size_of(samples.folder.path + "/many", [](const std::string& /*path*/) { return false; }) == 3000);
    CHECK(files.matches(samples.folder.path, "many/*.fq").size() == 3000);
    CHECK_FALSE(files.is_partial());
    fill(20001);
    CHECK(samples.bytes(body) == 0);
}

TEST_CASE("a file that is picked in a way that sfit does not follow makes the input unknown") {
    const Samples samples;
    const std::string pick = GENERATE(
        "ls -t *.fq | head -1", "ls -S *.fq | head -1", "ls -r *.fq | head -1", "ls *.fq | sort -r | head -1",
        "ls *.fq | sort -n | tail -1", "sort -r ids.txt | head -1", "find . -name '*.fq' | head -1",
        "ls 1.fq 2.fq | tail -1", "grep ^$SLURM_ARRAY_TASK_ID, sheet.csv | cut -d, -f2", "ls *.fq | head -c 4");
    CAPTURE(pick);
    CHECK(samples.bytes("F=$(" + pick + ")\nalign old.bam $F", {"--array=1", "job.sh"}) == 0);
    CHECK(samples.bytes("align $(ls -1 *.fq | sort | head -1) -n $(ls *.fq | wc -l) -t $(nproc)") == 4000);
}

TEST_CASE("a path whose value is not followed makes the input unknown, and not the sum of the others") {
    const Samples samples;
    const std::string body = GENERATE(
        "case $SLURM_ARRAY_TASK_ID in 1) S=A;; *) S=B;; esac; align data/$S/reads.fq",
        "if [ $SLURM_ARRAY_TASK_ID = 1 ]; then F=1.fq; else F=2.fq; fi; align $F",
        "S=$(python3 pick.py $SLURM_ARRAY_TASK_ID); align data/$S/reads.fq",
        "F=$(echo 1.fq | sed s/1/2/); align --in=$F", "F=$(echo 1.fq | sed s/1/2/); align ${F:-1.fq}",
        "N=$SLURM_ARRAY_TASK_ID; align $(grep ^$N, sheet.csv | cut -d, -f2)",
        "i=$SLURM_ARRAY_TASK_ID; ((i++)); align data/$(sed -n ${i}p ids.txt)",
        "i=0; let i=SLURM_ARRAY_TASK_ID-1; F=(*.fq); align ${F[i]}", "i=$(expr 1 + 1); align $i.fq",
        "for ((i = 1; i < 3; i++)); do align $i.fq; done", "while read S; do align data/$S; done <ids.txt",
        "A=(1.fq); A+=(2.fq); align \"${A[@]}\"", "A=($(shuf -n 1 ids.txt) B); align data/${A[0]}",
        "run() { align data/$1/reads.fq; }; run A", "while getopts s: o; do S=$OPTARG; done; align data/$S/reads.fq",
        "align $(echo 12.fq | tr -d 1)", "cd $(python3 pick.py); align reads.fq");
    CAPTURE(body);
    CHECK(samples.bytes("index old.bam\n" + body, {"--array=1", "job.sh"}) == 0);
}

TEST_CASE("a value that is not known and is no input leaves the input known") {
    const Samples samples;
    const std::string body = GENERATE(
        "align 1.fq -t $SLURM_CPUS_PER_TASK -m $((SLURM_MEM_PER_NODE / 2))M $EXTRA $3",
        "W=$(mktemp -d); cp 1.fq $W/; cd $W; align $W/1.fq $TMPDIR/$(date +%s).tmp",
        "ID=$(zcat 1.fq | head -1); align -R \"@RG\\tID:$ID\" 1.fq",
        "S=$(echo 1.fq | sed s/.fq//); align 1.fq >$S.sam; sort $S.sam -o $S.bam; index $S.bam",
        "OUT=$(python3 name.py); align 1.fq $OUT; index $OUT/a.bam", "N=$(wc -l <1.fq); align 1.fq -n $N",
        "if test -e x; then MODE=pe; else MODE=se; fi; align $MODE 1.fq",
        "eval \"$(conda shell.bash hook)\"; python $(dirname $0)/tool.py 1.fq", "V=$(align -V); echo $V; align 1.fq",
        "i=1; ((i > 0)) && align $i.fq", "set -- 2.fq 1.fq; shift; align $1", "F=1.bam; F=${F%.bam}.fq; align $F",
        "align $(echo 1.fq | tr -d '\\r')");
    CAPTURE(body);
    CHECK(samples.bytes(body) == 4000);
}

TEST_CASE("an input that a parent has yet to write is unknown, and not the sum of the others") {
    const Samples samples;
    replace_file(samples.folder.path + "/begun.bam", "");
    const Words child{"--dependency=" + std::string(GENERATE("afterok:7", "singleton")), "job.sh"};
    const std::string awaited = GENERATE("new.bam", "begun.bam", "out/*.bam", "out/");
    CAPTURE(awaited);
    CHECK(samples.bytes("call 1.fq " + awaited) == 4000);
    CHECK(samples.bytes("call 1.fq " + awaited, child) == 0);
    CHECK(samples.bytes("call --rate 0.5 -r chr1 1.fq data/*/reads.fq -o new.vcf >new.log", child) == 4321);
}

TEST_CASE("files are listed in the order of the job's locale") {
    Samples samples;
    replace_file(samples.folder.path + "/data/a/reads.fq", std::string(7000, 'x'));
    samples.variables = {"LANG=" + std::string(GENERATE("C", "C.UTF-8", "en_US.UTF-8", "no_SUCH"))};
    const auto listed =
        run({.arguments = {"env", samples.variables[0], "sh", "-c", "cd $0; ls data | head -1", samples.folder.path},
             .environment = Words{"PATH=/usr/bin:/bin"}});
    CHECK(samples.bytes("align data/$(ls data | head -1)") == (listed.output == "A\n" ? 1 : 7000));
}

TEST_CASE("an input is found by its prefix, and through a file of settings") {
    const Samples samples;
    for (const auto& [name, size] : std::map<std::string, size_t>{{"cohort.bed", 500},
                                                                  {"cohort.bim", 30},
                                                                  {"cohort.log", 4},
                                                                  {"md.tpr", 900},
                                                                  {"md.xtc", 80000},
                                                                  {"data/genome.1.bt2", 60}})
        replace_file(path_in(samples.folder.path, name), std::string(size, 'x'));
    replace_file(samples.folder.path + "/settings.sh",
                 "# The sample.\nexport DIR=data\nREADS=\"$DIR/C/reads.fq\"\nBATCH=32\n");
    CHECK(samples.bytes("plink --bfile cohort --out md") == 530);
    CHECK(samples.bytes("plink --bfile $1 --freq", {"job.sh", "cohort"}) == 530);
    CHECK(samples.bytes("gmx mdrun -deffnm md") == 900);
    CHECK(samples.bytes("bowtie2 -x data/genome -U 1.fq") == 4060);
    CHECK(samples.bytes("train --mode md --out-prefix cohort") == 0);
    const Identity sourcing =
        samples.identity(GENERATE("source settings.sh\nalign $READS", ". ./settings.sh\nalign $READS"));
    CHECK(sourcing.input_bytes == 300);
    CHECK(sourcing.parameters == "BATCH=32\n");
}

TEST_CASE("a job's parameters are its numbers, however they are passed, but no seed, id or secret") {
    Samples samples;
    const auto found = [&](const std::string& body, const Words& words = {"job.sh"}) {
        return parse_parameters(samples.identity(body, words).parameters);
    };
    CHECK(
        found("train \"$@\"", {"job.sh", "--batch-size", "64", "--lr=1e-3", "-j4", "model.width=512", "--seed", "7"}) ==
        Parameters{{"--batch-size", 64}, {"--lr", 1e-3}, {"-j", 4}, {"model.width", 512}});
    CHECK(found("srun -n 2 ./solve $1 300", {"job.sh", "96"}) ==
          Parameters{{"$1", 96}, {"solve $1", 96}, {"solve $2", 300}});
    CHECK(found("S=$1\ntrain --random-state $S --run_id 5 --api-key 12345678", {"job.sh", "42"}).empty());
    samples.variables = {"THREADS=8", "UNREAD=3", "DB_PASSWORD=123456"};
    CHECK(found("echo $THREADS $DB_PASSWORD", {"--export=ALL,RES=0.5,SEED=2", "job.sh"}) ==
          Parameters{{"RES", 0.5}, {"THREADS", 8}});
    const Identity array =
        samples.identity("SIZES=(16 32 128)\ntrain -b ${SIZES[SLURM_ARRAY_TASK_ID % 3]}", {"--array=0-8", "job.sh"});
    CHECK(array.groups.size() == 3);
    CHECK(array.in_group(array.group_of(5)).parameters == "-b=128\n");
}

TEST_CASE("scripts generated from one template are one program") {
    const Samples samples;
    const auto made = [&](const std::string& sample, const std::string& tool = "bwa mem") {
        return samples.identity(
            fmt::format("echo starting {0}\nID={0}\nsrun {1} -R 'ID:{0}' ref.fa data/{0}/{0}_R1.fq >{0}.sam\n"
                        "hold $(($(stat -c %s data/{0}/reads.fq) / 10))",
                        sample, tool));
    };
    CHECK(made("A").program == made("liver_b").program);
    CHECK(made("A").invocation != made("liver_b").invocation);
    CHECK(made("A").program != made("A", "bwa aln").program);
    CHECK(made("A", "./solve").program != made("A", "./plot").program);
    CHECK(made("A", "python a.py").program != made("A", "python b.py").program);
}

TEST_CASE("the stored fingerprints of a script and its call stay as they were released") {
    const Samples samples;
    const Identity identity = samples.identity("align data/$1/reads.fq", {"job.sh", "B"});
    CHECK(identity.application == fingerprint("/jobs/job.sh"));
    CHECK(identity.invocation ==
          fingerprint(std::string("align data/$1/reads.fq\n") + '\0' + "B" + '\0' + samples.folder.path));
    CHECK(samples.identity("./solve -n 12").program == fingerprint("./solve -n #\n"));
}

TEST_CASE("sums have the shell's precedence, and no value where the shell has none") {
    const auto value = [](std::string_view sum) {
        return evaluated(sum, [](std::string_view name) { return name == "ID" ? "5" : ""; });
    };
    CHECK(value("(ID - 1) * 2 + 7 % 4") == 11);
    for (const char* sum : {"ID / 0", "OTHER + 1", "(1", "1 2", "", "99999999999 * 99999999999"})
        CHECK_FALSE(value(sum));
}

TEST_CASE("only a Slurm that gives a job more than its minimum is taken to honour --time-min") {
    const auto honours = [](const std::string& version, const std::string& parameters = "(null)") {
        return parse_site({"SLURM_VERSION = " + version + "\nSchedulerParameters = " + parameters + "\n"})
            .honours_time_min;
    };
    CHECK(honours("25.05.3"));
    CHECK(honours("25.05.10-2"));
    CHECK(honours("25.11.0"));
    CHECK(honours("23.11.4", "defer,time_min_as_soft_limit"));
    CHECK_FALSE(honours("25.05.2"));
    CHECK_FALSE(honours("24.11.7"));
    CHECK_FALSE(honours(""));
}

TEST_CASE("a timeout is a cut's only if Slurm shortened the job under sfit's --time-min") {
    SubmissionRecord record = hour_long_job();
    const auto killed = [&](Seconds limit) {
        return killed_by_cut(ends_of(record, {timed_out_after(limit, record)}, {}).runs.at(0));
    };
    CHECK_FALSE(killed(Minutes(20)));
    record.time_min = Minutes(10);
    record.job.unstated.time = GENERATE(false, true);
    CHECK(killed(Minutes(10)));
    CHECK(killed(Minutes(20)));
    CHECK_FALSE(killed(Minutes(60)));
    CHECK_FALSE(killed(Minutes(5)));
    CHECK_FALSE(record.changed());
    CHECK(shortfall(record, {Minutes(60), {}}, {.time_limit = Minutes(10)}).arguments() ==
          Words{"TimeLimit=1:00:00", "TimeMin=0"});
}

TEST_CASE("a submission is over once all its tasks are, and another job with its id is not one of them") {
    const SubmissionRecord record = hour_long_job();
    JobRecord ended = timed_out_after(Minutes(60), record);
    ended.id = "7_1";
    JobRecord waiting{.id = "7_[2-3]", .submitted = ended.submitted};
    waiting.state = JobState::pending;
    CHECK(ends_of(record, {ended}, {}).over);
    CHECK_FALSE(ends_of(record, {ended, waiting}, {}).over);
    CHECK(ends_of(record, {ended, waiting}, {}).runs.at(0).job.identity.invocation == 3);
    ended.submitted -= std::chrono::days(9);
    CHECK(ends_of(record, {ended}, {}).runs.empty());
}

TEST_CASE("a record's name tells its job and script, and a damaged look is none") {
    SubmissionRecord record = hour_long_job();
    const UnendedJob job = unended_job_named(record_name(record) + ".watch").value();
    CHECK(job.token == "abc");
    CHECK(job.job_id == "7");
    CHECK(job.application == 0xa1);
    CHECK(job.program == ~0ULL);
    CHECK(job.submitted == record.job.submitted);
    record.job_id = "7;other";
    CHECK_FALSE(unended_job_named(record_name(record)));

    const TemporaryFolder folder;
    const std::string path = folder.path + "/last-look";
    write_last_look(path, {.over = {"abc"}, .runs = {{.id = "7", .peak = {{30}, {20}, true}}}});
    CHECK(read_last_look(path).runs.at(0).peak == Peak{{30}, {20}, true});
    replace_file(path, read_file(path, 1000).value().substr(0, 40));
    CHECK(read_last_look(path).over.empty());
}

} // namespace sfit::test
