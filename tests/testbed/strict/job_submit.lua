-- The strict profile's submit filter. A job meets the rules in the file `.filter` of its working folder, so
-- that tests with different filters can share a cluster. README.md lists the rules.

local function rules_in(folder)
    local rules = {}
    local file = folder and io.open(folder .. "/.filter")
    if file then
        for name, value in file:read("*a"):gmatch("([%w_]+)=([^\n]*)") do
            rules[name] = tonumber(value) or value
        end
        file:close()
    end
    return rules
end

local function minutes(job) return job.time_limit ~= slurm.NO_VAL and job.time_limit or 0 end

local function refuses(job, rules)
    local memory = job.min_mem_per_node or job.min_mem_per_cpu or 0
    if minutes(job) > (rules.most_minutes or math.huge) or memory > (rules.most_memory or math.huge) then
        slurm.log_user(rules.words or "That is too much.")
        return true
    end
end

function slurm_job_submit(job)
    local rules = rules_in(job.work_dir)
    if refuses(job, rules) then return slurm.ERROR end
    if rules.route_to and minutes(job) > rules.route_over then
        job.partition = rules.route_to
    elseif rules.route_others_to then
        job.partition = rules.route_others_to
    end
    if rules.default_memory and not (job.min_mem_per_node or job.min_mem_per_cpu) then
        job.min_mem_per_node = rules.default_memory
    end
    if rules.default_minutes and minutes(job) == 0 then job.time_limit = rules.default_minutes end
    if rules.memory_form == "node" and job.min_mem_per_cpu then
        job.min_mem_per_node = job.min_mem_per_cpu * job.min_cpus
    end
    if rules.requeue then job.requeue = rules.requeue end
    return slurm.SUCCESS
end

function slurm_job_modify(change, job, _, user)
    local rules = rules_in(job.work_dir)
    local changes_limit = minutes(change) > 0 or change.min_mem_per_node or change.min_mem_per_cpu
    if user ~= 0 and (rules.updates == "none" or (rules.updates == "no_limits" and changes_limit)) then
        slurm.log_user("Jobs cannot be changed here; please contact the help desk.")
        return slurm.ERROR
    end
    return refuses(change, rules) and slurm.ERROR or slurm.SUCCESS
end
