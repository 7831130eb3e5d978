#include "allot/client/cli/commands/simulate/trace.h"

#include <chrono>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/frontend/time_parser.h"
#include "allot/core/resources/notation.h"

namespace allot::cli {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Parses the trace `text`. Returns one line per job and per count of skipped rows, or the error
// message.
std::string SummarizeTrace(absl::string_view text) {
  JobLog log;
  if (const absl::Status status = ParseTrace("log", text, log); !status.ok())
    return std::string(status.message());
  std::string out;
  for (const auto& [job, user, group] : log.jobs) {
    absl::StrAppend(&out, job.id, " ", user, "/", group, " at ",
                    job.submit_time.time_since_epoch() / std::chrono::seconds(1), " ",
                    FormatDuration(job.run_time), " of ", FormatDuration(job.time_limit), " ",
                    ToString(job.requested), " on ", job.min_machine_count, "\n");
  }
  for (const auto& [reason, rows] : log.skipped_row_counts)
    absl::StrAppend(&out, rows, " ", reason, "\n");
  return log.processor_count > 0 ? absl::StrCat(out, log.processor_count, " processors\n") : out;
}

TEST(TraceTest, ReadsSwf) {
  const std::string trailing_fields = " -1 1 7 -1 -1 -1 -1 -1 -1\r\n";
  EXPECT_EQ(
      SummarizeTrace(
          "\xef\xbb\xbf; MaxProcs: 64\r\n; MaxNodes: 16\r\n\r\n  1 0 5 100 4 -1 -1 8 60" +
          trailing_fields + "2\t30 5 100 4 -1 -1 -1 -1" + trailing_fields +
          "3 40 5 -1 4 -1 -1 4 60" + trailing_fields + "4 40 5 9 -1 -1 -1 -1 60" + trailing_fields),
      "1 7/ at 0 1m40s of 1m cpus:8 on 1\n2 7/ at 30 1m40s of 1m40s cpus:4 on 1\n1 no run "
      "time\n1 no size\n64 processors\n");
  EXPECT_EQ(SummarizeTrace("; A log\n1 0 5 100\n"),
            "log:2: row has 4 fields, but SWF requires 18; write -1 for each unknown field");
  EXPECT_THAT(SummarizeTrace("; A log\n\n1 0 5 x 4 -1 -1 8 60" + trailing_fields),
              HasSubstr("log:3: field 4 (run time): expected a duration"));
}

TEST(TraceTest, ReadsSacct) {
  EXPECT_EQ(
      SummarizeTrace(
          "JobID|JobName|User|Account|State|Submit|Start|Elapsed|Timelimit|AllocTRES\n"
          "7_1|a|b|ann|ml|CANCELLED by "
          "5|1970-01-01T01:00:00|1970-01-01T02:00:00|1-00:00:05|2-00:00:00|"
          "billing=9,cpu=64,gres/gpu:a100=8,gres/gpu=8,mem=1.5G,node=2\n"
          "7_1.batch|batch||ml|FAILED|1970-01-01T02:00:00|1970-01-01T02:00:00|05:00||cpu=32\n"
          "8|x|bo|ml|PENDING|1970-01-01T01:00:00|Unknown|00:00:00|01:00:00|\n"
          "9|x|bo|ml|RUNNING|1970-01-01T00:00:09|1970-01-01T02:00:00|05:00|UNLIMITED|gres/"
          "gpu:t4=1\n"),
      "7_1 ann/ml at 3600 24h5s of 48h cpus:64;gpus:8;mem:1536 on 2\n9 bo/ml at 9 5m of 0 gpus:1 "
      "on 1\n"
      "1 a step of a job\n1 never started\n");
  EXPECT_EQ(SummarizeTrace("JobIDRaw|Submit|ElapsedRaw|TimelimitRaw|NCPUS|\n1|60|30|90|4|\n"),
            "1 / at 60 30s of 1h30m cpus:4 on 1\n");
  EXPECT_THAT(SummarizeTrace("1|ann|COMPLETED\n"), HasSubstr("without --noheader"));
  EXPECT_THAT(SummarizeTrace("JobID|Submit|Elapsed\n"), HasSubstr("add AllocTRES"));
  EXPECT_THAT(SummarizeTrace("JobID|Submit|Elapsed|NCPUS\n1|today|5|1\n"),
              AllOf(HasSubstr("log:2: Submit: expected a time"), HasSubstr("found 'today'")));
}

TEST(TraceTest, ReadsCommonCsvDialects) {
  const std::string job = "a / at 10 1m30s of 1m30s gpus:2 on 1\n";
  EXPECT_EQ(SummarizeTrace("job_id,submission_time,duration,num_gpu\na,10,90,2"), job);
  EXPECT_EQ(SummarizeTrace("Our jobs;;;\r\n\r\nJob ID;Submit time;Run time;GPUs\r\n\"a\"; 10 "
                           ";0:01:30;2.0\r\n;;;\r\n"),
            job);
  EXPECT_EQ(SummarizeTrace("submit\trun\tlimit\tmem\tnodes\tuser\n1970-01-01 "
                           "00:01\t1h\t\t2G\t2\tzoë\n5\t\t\t1\t\t\n"),
            "1 zoë/ at 60 1h of 0 mem:2048 on 2\n1 no run time\n");
}

TEST(TraceTest, ReportsLineOfInvalidRow) {
  const std::string header = "job,submit,run,gpus\n\"two\nlines\",0,1,1\n";
  EXPECT_THAT(SummarizeTrace(header + "b,0,\"1,5\",1\n"),
              AllOf(HasSubstr("log:4: run: expected a duration"),
                    HasSubstr("found '1,5'; write numbers with a decimal point")));
  EXPECT_THAT(SummarizeTrace(header + "b,0,1,5,1\n"), HasSubstr("log:4: row has 5 fields"));
  EXPECT_THAT(SummarizeTrace(header + "b,01/02/2024,1,1\n"),
              AllOf(HasSubstr("log:4: submit: expected a time"), HasSubstr("found '01/02/2024'")));
  EXPECT_THAT(SummarizeTrace(header + "b,0,1e18,1\n"), HasSubstr("at most 10 years"));
  EXPECT_THAT(SummarizeTrace(header + "\"b,0,1,1\n"),
              HasSubstr("log:4: invalid CSV: misplaced or unclosed quote"));
  EXPECT_THAT(SummarizeTrace("id,submit,gpus,run,limit\n2,5,1,36"),
              HasSubstr("log:2: row has 4 fields"));
  EXPECT_THAT(SummarizeTrace(header + std::string(2'000'000, ',')),
              HasSubstr("log:4: row exceeds the maximum length of 1 MiB"));
  EXPECT_THAT(
      SummarizeTrace("JobID|JobName|User|Constraints|Submit|Elapsed|NCPUS\n1|x|ann|a|b|0|5|1\n"),
      HasSubstr("log:2: row has 8 fields"));
  EXPECT_THAT(SummarizeTrace("job,submit,gpus\n"), HasSubstr("required column 'run_time'"));
}

TEST(TimeSyntaxTest, DurationsSupportDaysAndRoundTrip) {
  for (const char* text : {"0", "1.5s", "48h", "7d", "3d1h1s", "3650d"})
    EXPECT_EQ(FormatDuration(ParseDuration(text).value()), text);
  EXPECT_EQ(ParseDuration("1.5d").value(), std::chrono::hours(36));
  for (const char* text : {"", "d", "7", "-1d", "1d-1h", "1h1d", "3651d", "inf"})
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
}

TEST(TimeSyntaxTest, TimeIsLocalUnlessItHasOffset) {
  const absl::Time now = absl::FromCivil(absl::CivilDay(2027, 1, 1), absl::UTCTimeZone());
  const auto parse_time = [&](const char* text) {
    const absl::StatusOr<absl::Time> time =
        frontend::ParseFutureTime(text, now, absl::FixedTimeZone(3'600));
    return time.ok() ? absl::FormatTime("%d %H:%M", *time, absl::UTCTimeZone())
                     : std::string(time.status().message());
  };
  EXPECT_EQ(parse_time("2027-01-09 08:00"), "09 07:00");
  EXPECT_EQ(parse_time("2027-01-09T08:00Z"), "09 08:00");
  EXPECT_EQ(parse_time("2027-01-09 08:00:00-02:00"), "09 10:00");
  EXPECT_EQ(parse_time("+1d2h"), "02 02:00");
  EXPECT_THAT(parse_time("2026-01-09 08:00"), HasSubstr("is in the past"));
  for (const char* text : {"2027-02-30 08:00", "2027", "tomorrow"})
    EXPECT_THAT(parse_time(text), HasSubstr("is not a valid time"));
}

}  // namespace
}  // namespace allot::cli
