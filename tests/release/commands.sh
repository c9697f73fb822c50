#!/bin/bash
# Each line must still succeed. $RECORDINGS is the folder of that name beside this file.
set -eux
plugin=$(dirname "$(command -v wavemeter)")/libslowest.so
passes=$RECORDINGS/passes
echo 'pmc: SQ_WAVES' > input.txt
cat > extra.yaml <<END
rocprofiler-sdk:
  counters-schema-version: 1
  counters:
    - name: TWICE
      description: Twice the waves
      definitions:
        - architectures: [gfx90a]
          expression: 2*reduce(SQ_WAVES,sum)
END

wavemeter --version
wavemeter -V
wavemeter help run
wavemeter completions bash
wavemeter man pages
wavemeter doctor --help

wavemeter run -- true
test -d wavemeter-out/run-0001
wavemeter run -d a -o short -f table json csv pftrace -- true
wavemeter run --output-directory a --output-file long --output-format CSV,json -- true
ROCPROF_OUTPUT_PATH=a ROCPROF_OUTPUT_FILE_NAME='%tag%{rank}' wavemeter run -f json -- true
ls a/short_results.{txt,json,pftrace} a/{short,long}_kernel_trace.csv a/{long,true0}_results.json
wavemeter run --kernel-trace --memory-copy-trace --marker-trace --stats --summary -- true
wavemeter run --plugin "$plugin" --selected-regions --sample 4 -- true
wavemeter run --arch gfx90a --pmc SQ_WAVES L2CacheHit --rotate -- true
wavemeter run --arch gfx90a --pmc SQ_WAVES,GRBM_COUNT --rotate 2 --kernel-include-regex a \
    --kernel-exclude-regex b --kernel-iteration-range 1,3,8-12 -- true
wavemeter run --arch gfx90a -i input.txt -- true
wavemeter run --arch gfx90a --input input.txt -- true
wavemeter run --arch gfx90a -E extra.yaml --pmc TWICE -- true
wavemeter run --arch gfx90a --extra-counters extra.yaml --pmc TWICE -- true

wavemeter env
wavemeter env --output-directory b --plugin "$plugin" --arch gfx90a -i input.txt --rotate \
    -E extra.yaml --kernel-include-regex a --kernel-exclude-regex b --kernel-iteration-range 1
(
    eval "$(wavemeter env -d b --plugin "$plugin" --selected-regions --sample 4 \
        --arch gfx90a --pmc SQ_WAVES)"
    printenv LD_PRELOAD OPENCL_LAYERS HSA_TOOLS_LIB WAVEMETER_{OUTPUT,PLAN,PLUGINS,PAUSED,SAMPLE}
)

wavemeter report "$passes" --top 0
wavemeter report "$passes"/run-0001 --format table --output table.txt
wavemeter report "$passes"/run-0001/pass-1/*.wmr -f JSON -o -
wavemeter report "$passes" -f csv -o csv
wavemeter report "$passes" -f pftrace -o trace
test -s table.txt -a -s trace -a -s csv/*_kernel_trace.csv
wavemeter diff "$passes" "$passes" --fail-over 5% --format table
wavemeter list --arch gfx90a -E extra.yaml --json 'tw*'

# Flags are checked up to --help, which saves starting the simulator.
for gpu in gfx906 gfx90a gfx942 gfx1030 gfx1100; do wavemeter-sim --gpu $gpu --help; done
wavemeter-sim --stack trixie --aqlprofile none --npu --power-level auto --power-read-only \
    --fail hsa.alloc:2+ --summary summary --no-namespace --help
wavemeter-sim --stack forky --print-sysroot --help
