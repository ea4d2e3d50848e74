"""Every constant that was chosen for speed, with its reason.

They hold on all the CPUs that we target, and depend on one only through ``Machine``.
"""

# Tasks

#: A task should be long enough to repay its start, which costs as much as this many elements.
ELEMENTS_PER_TASK = 8192
#: More tasks than this balance the threads no better.
MOST_TASKS = 32
#: A GEMM is cut into this many tasks, so that several threads stay busy to the end.
GEMM_TASKS = 16
#: A GEMM's task must have this many multiply-adds. One that also prepares B needs more.
LEAST_TASK_WORK = 50_000
LEAST_PACKING_TASK_WORK = 100_000

# Register tiles

#: Steps along K in one round of a microkernel's loop. More would only add code.
UNROLL = 4
#: Each row of A takes an address register, and x86 has no more to spare.
MOST_ROWS = 12
#: If M is dynamic, no two rows share one.
MOST_DYNAMIC_ROWS = 8
#: With more rows of bytes, LLVM spills registers in a convolution's inner loop.
MOST_INT8_ROWS = 7
#: With more accumulators of 512 bits, LLVM spills one in the inner loop.
MOST_WIDE_ACCUMULATORS = 24
#: Wider tiles have too few rows to repay their loads, unless there are only one or two rows.
MOST_VECTORS = 4
MOST_VECTORS_OF_FEW_ROWS = 8
#: The cycles from one multiply-add to the next on the same accumulator.
FMA_LATENCY = 4
#: The cycles that a load takes from the multiply-adds. Intel's 512-bit cores lose the most.
LOAD_COST = 0.06
WIDE_LOAD_COST = 0.25
#: The rows that stand for any number, where a tile is chosen before they are known.
ANY_ROWS = 60
#: The last tile may step back over rows that are done, if they are at most this share of all.
MOST_OVERLAP = 0.01
#: A float sum that may have more terms than this is made of partial sums, to bound its error.
LONG_SUM = 8192
PARTIAL_SUM = 1024
#: ``exp``, ``erf`` and ``tanh`` are long chains of dependent ops, and a CPU looks too few ops
#: ahead to overlap two. So this many vectors go through them side by side.
SIDE_BY_SIDE = 4
#: An expression of more nodes than this, such as a special function, is taken for such a chain.
LONG_EXPRESSION = 120

# GEMM with B prepacked, or in place

#: What may stay in L1 beside the lines that pass through it.
L1_BYTES = 16384
#: A block of B is at most this large, so that it and the next, which is prefetched, fit in L2.
B_BLOCK_BYTES = 105_000
#: A block of rows has at least this many multiply-adds, and this many tiles.
LEAST_BLOCK_WORK = 400_000
LEAST_BLOCK_TILES = 4
#: If B comes from main memory, each panel must serve at least this many tiles.
LEAST_TILES_PER_PANEL = 8
#: If K is blocked, more tiles in a block would push their rows of A out of L2.
MOST_BLOCKED_TILES = 48
#: With more tiles than this, a B that fits in L2 is fetched too seldom for a prefetch to matter.
MOST_PREFETCHING_TILES = 64
#: A line takes about this many steps along K to arrive from main memory.
MEMORY_LATENCY_STEPS = 128
#: A core waits if it is asked for many lines at once. So a tile cuts K into the first of these
#: numbers of slices that divides it, and prefetches for a few of its rows before each.
K_SLICES = (8, 6, 4, 3, 2)
#: A run-time B is read in place if it has at most this many tiles of rows to serve.
IN_PLACE_TILES = 2

# GEMM with B packed on the fly

#: KC. With few rows, reading B in long runs matters more than the size of the block.
PACKED_KC = 384
LONG_PACKED_KC = 2048
LONG_KC_ROWS = 48
#: MC. A taller block would save little more of the packing.
PACKED_MC = 576
#: MC if M is dynamic, and so more likely small. A dequantized B uses it too.
DYNAMIC_MC = 192
#: The partial sums of a task, in elements, so that they stay in L2.
MOST_PARTIAL_SUMS = 1 << 17
#: Each cut packs an operand once more. So beyond this many tasks, only large blocks are cut.
LEAST_PACKING_TASKS = 4
LARGE_BLOCK = 256 * 256
#: Cutting N only reads A again, which costs about this many times less than packing B again.
PACKING_OVER_READING = 4
#: Steps along K that are this many elements apart fall into few sets of the cache.
FAR_STRIDE = 128
#: Packing prefetches this many steps ahead, and a tile at most this many lines of each row of A.
PACKING_LEAD = 4
MOST_LINES_OF_A_ROW = 16

# GEMM over the nonzeros of A

#: A block of B stays in L1 while the rows pass.
SPARSE_B_BYTES = 24 * 1024
#: With less, listing the nonzeros or fetching the weights costs what the zeros save.
SPARSE_LEAST_VECTORS = 12
SPARSE_LEAST_ROWS = 32
SPARSE_LEAST_RUN = 32
#: With a longer K, the lists of too few rows fit in L2.
SPARSE_MOST_K = 5000
#: With 512-bit vectors a block of B has few terms in each row, and only a long K gains.
SPARSE_LEAST_WIDE_K = 2048
#: Eight accumulators hide the latency. Twelve fill AVX2's registers.
SPARSE_VECTORS = (8, 9, 10, 11, 12)
#: MC, if L2 has no room for more: the positions of a 7 x 7 image.
SPARSE_MC = 49
#: With this many blocks of rows, each task can list its own and the threads still stay busy.
SPARSE_ENOUGH_BLOCKS = 12
#: The tasks of a step that only lists nonzeros, which is bound by memory.
SPARSE_LISTING_TASKS = 8
#: A row takes about half as long as a line needs to arrive.
SPARSE_LEAD_ROWS = 2
#: The time of such a GEMM over a dense one's, with the zeros of a typical ReLU.
SPARSE_COST = 0.7 / 0.9

# Linear attention

#: The vectors of a state's columns that one task takes. With keys of 128, they fill most of L1.
LINEAR_ATTENTION_VECTORS = 4

# Grouped GEMM

#: A group's work is cut into at least this many tasks, since one group may have most of the rows.
GROUP_PIECES = 4
#: A GEMV prefetches weights that are contiguous along N this many steps along K ahead.
ROW_MAJOR_LEAD = 4

# Weight-only quantization

#: A dequantized block has at least this KC, or the accumulators would move too often.
LEAST_DEQUANTIZED_KC = 128
#: With this many columns, as in logits, a panel's stores miss the cache. So a tile prefetches and
#: stores its own results while others multiply, which takes more code than one loop at the end.
FAR_ROWS = 2048
#: By registers: MR and the vectors of a tile for A in quantized groups. Each result has two
#: accumulators: one of integers for the group, and one of floats.
GROUP_TILES = {16: (4, 2), 32: (6, 2)}
#: MC, and the unpacked codes that stay in L1 while those rows pass.
GROUP_MC = 192
GROUP_B_BYTES = 16384
#: A GEMV prefetches each stream of codes into L1 this many bytes ahead.
CODES_LEAD_BYTES = 384
#: The nodes of a formula for a code that AVX2 computes as fast as it looks the code up.
SHORT_FORMULA = 6
#: With fewer codes in a block, the parameters take most of the space.
LEAST_QUANTIZATION_BLOCK = 8
#: The time of a GEMM on quantized weights over one on widened ones, which are more to read.
WEIGHT_ONLY_COST = 0.5

# Quantizing float weights

#: With fewer columns or terms, rounding A takes most of what bytes save.
LEAST_QUANTIZED_COLUMNS = 32
LEAST_QUANTIZED_TERMS = 64
#: Shorter groups of A take longer to scale than floats take to multiply.
LEAST_ROUNDED_GROUP = 16
#: The time of such a GEMM over one in floats.
QUANTIZED_COST = 0.3

# Run-time bytes

#: The time of such a GEMM over one on bytes that were widened to i32.
RUNTIME_BYTES_COST = 0.25

# int8 without VNNI

#: The lengths of 16-bit chains that are tried. Longer ones leave too little headroom.
CHAINS = (1, 2, 3, 4)
#: In multiplications of a group: an outlier's step has two, and as much again to find its inputs.
OUTLIER_COST = 4
#: The same for a group as masks and magnitudes.
MAGNITUDES_COST = 2.3
#: The products that each byte must take part in, for a pass that flips its sign to pay.
WORTH_A_FLIPPING_PASS = 32

# Products in 16 bits

#: The time of their multiply-adds over that of f32's.
PAIRS_COST = 0.5
#: In f32 multiply-adds: the cost of rounding an element of A, of finding a row's scale, of scaling
#: a result, and of rounding an element of a run-time B.
ROUNDING_COST = 8
ROW_COST = 600
SCALING_COST = 4
PACKING_COST = 8
#: The same for bf16. A tile with few columns or terms is bound by its loads or its stores.
NARROWING_COST = 5
#: They are less exact, so they must be clearly faster.
PAIRS_MARGIN = 0.75
#: A whole buffer is rounded to bf16 if it is at most this many times what a GEMM reads of it.
MOST_ROUNDED_OVER_READ = 4
#: Weighs them against Winograd, which needs no padded copy and reads each cell once.
WINDOWS_COST = 1.3
#: The most terms that share a scale. A panel of so many stays in L2 beside the next.
PAIRS_KC = 768
#: Shorter runs along K would be rounded with vectors that are mostly empty.
PAIRS_LEAST_RUN = 16
#: Up to this many terms, the rows in the lanes of a vector stay in L1 between both passes.
PAIRS_SHORT_ROW = 384
#: In f32 multiply-adds: the cost for each result of one more block of K, as a pixel's scale takes.
PIXEL_COST = 5
#: Attention with fewer queries would lose more by rounding the keys than it gains.
PAIRS_LEAST_QUERIES = 48

# GEMV

#: Up to this many rows are faster one after the other than as a tile. The number grows with what
#: a GEMM must first do to B: nothing, unpack, dequantize, or pack.
GEMV_ROWS = 2
GROUP_GEMV_ROWS = 2
DEQUANTIZING_GEMV_ROWS = 3
RUNTIME_GEMV_ROWS = 4
#: A core reads this many sequences at once about twice as fast as one: the hardware prefetches
#: each. Quantized weights leave registers for fewer, and weights in place have shorter runs.
STREAMS = 6
QUANTIZED_STREAMS = 4
IN_PLACE_STREAMS = 8
#: The time of a turn is taken as its number of streams plus this.
STREAM_LATENCY = 0.8
#: The vectors in a panel that only a GEMV reads: each step then takes whole cache lines.
GEMV_VECTORS = 2
#: The bytes of B that a task reads at least. Split-K also writes partial sums, and needs more.
GEMV_TASK_BYTES = 24 * 1024
SPLIT_K_TASK_BYTES = 96 * 1024
#: More parts would make their partial sums a noticeable share of the memory traffic.
MOST_SPLIT_K_PARTS = 8

# Winograd

#: In multiply-adds of vectors: the cost of fetching one weight from main memory.
WINOGRAD_FETCH_COST = 1.75
#: In multiply-adds: the cost of transforming one point along one axis.
WINOGRAD_TRANSFORM_COST = 9
#: The same for rounding one term of a point to int16.
WINOGRAD_ROUNDING_COST = 4
#: With more terms in a window, the floats of one tile would leave L2 before they are rounded.
WINOGRAD_MOST_PAIRS_K = 12_000
#: Winograd is less exact and stores more, so it must be clearly faster.
WINOGRAD_MARGIN = 0.9
#: A task that transforms its own inputs takes at least this many tiles, if they fit.
WINOGRAD_BLOCK = 48
#: It does so only if there are this many blocks, each counted as at most this many tiles.
WINOGRAD_LEAST_BLOCKS = 4
WINOGRAD_SMALL_BLOCK = 24
#: Beyond this many blocks, they grow instead.
WINOGRAD_MOST_BLOCKS = 64
#: The weights are prefetched at least this many elements ahead.
WINOGRAD_WEIGHTS_LEAD = 4096
#: The channels of a cell that are prefetched. The CPU follows a longer run by itself.
WINOGRAD_PREFETCHED_CHANNELS = 256
#: The tensors of an epilogue that are prefetched. More would crowd out the weights.
WINOGRAD_PREFETCHED_TENSORS = 3

# Attention

#: The keys in a block: its scores, keys and values then fit in L1 and L2.
ATTENTION_KEYS = 64
#: The panels of queries in a task share each block of keys, but there must be enough tasks.
ATTENTION_MOST_PANELS = 8
ATTENTION_TASKS = 24
#: A block of keys that comes from main memory is prefetched as this many sequences.
ATTENTION_STREAMS = 4
#: The vectors of one row that are held in registers while the blocks of a decode are joined.
ATTENTION_JOINED_VECTORS = 8
#: A mask of up to this many ops is computed in the kernel, which is cheaper than to read it.
MOST_MASK_NODES = 24
#: The time of flash attention over that of a GEMM on scores that were stored.
ATTENTION_COST = 0.5
#: The keys and the queries in a block of the backward pass, whose P and dS then fit in L2.
BACKWARD_KEYS = 128
BACKWARD_QUERIES = 96
#: With fewer heads than this, several tasks of the backward pass share the keys of each.
BACKWARD_TASKS = 8
#: Attention for at most this many queries may store its scores, which a slice can move up past.
FEW_QUERIES = 64

# Convolutions and pooling

#: With fewer channels, a convolution reads its input well enough in any layout.
FEW_CHANNELS = 8
#: The terms in each sum from which a change of layout costs less than the sums.
WORTH_TRANSPOSING = 32
#: The time of a convolution with positions in the lanes, over one with full vectors of filters.
PLANAR_COST = 2
#: The same for a depthwise convolution as a plain reduction, which shares no loads.
CHANNELWISE_SUMS_COST = 1.5
#: The outputs of a depthwise line that share their loads. Each has an accumulator.
STRIP_POSITIONS = 8
#: Longer windows along the last axis would unroll into too much code.
MOST_TAPS = 32
#: Pooling with channels first takes this many columns of its result at a time, so that the cells
#: which they cover stay in L1. With a longer stride or dilation, they would not.
POOLED_COLUMNS = 256
MOST_POOLED_STEP = 8
#: It also takes this many lines, since a load waits for the unaligned stores just before it.
POOLED_LINES = 8
#: The gradient of depthwise filters sums this many taps of a line at once, and unrolls no more.
GRADIENT_TAPS = 12
MOST_GRADIENT_TAPS = 64
#: Each of its tasks has sums of its own, which a second step adds up.
GRADIENT_TASKS = 16
#: Each band of a chain computes a few lines again, so there are as few as keep threads busy.
CHAIN_BANDS = 8
#: The lines that are computed again may be at most one in this many.
CHAIN_MOST_REPEATED = 3
#: A chained GEMM reads its weights for each line, so they must stay in L1.
CHAIN_MOST_WEIGHT_BYTES = 32 * 1024
#: A smaller tensor gains nothing from a chain. A larger L2 must also hold the tensors beside it.
CHAIN_LEAST_BYTES = 1 << 19
#: A smaller residual stays in L1, whether or not the result is written over it.
IN_PLACE_LEAST_BYTES = 32 * 1024

# Reductions

#: Independent accumulators, which hide the latency of an addition, and of a multiply-add.
ADDITION_CHAINS = 4
FMA_CHAINS = 8
#: A lane adds up this many f32 terms, and then starts a new partial sum, to bound the error.
REDUCTION_BLOCK = 256
#: An expression of up to this many nodes leaves registers to reduce several vectors at once.
LIGHT_EXPRESSION = 16
#: Short rows take each pass in blocks of up to this many rows and elements, which stay in L1.
MOST_BLOCKED_ROWS = 16
BLOCKED_ROWS_ELEMENTS = 2048
#: With fewer positions, a second stage costs more than short rows do.
TWO_STAGES_LEAST_POSITIONS = 256
#: The first stage has blocks for the threads to share, and leaves the second little to do.
TWO_STAGES_MOST_BLOCKS = 16

# Elementwise work, look-ups and scatters

#: Past these, an expression is stored: they bound code size, and the streams from memory.
MOST_FUSED_NODES = 120
MOST_FUSED_BUFFERS = 12
#: The parts of a padding or a concatenation in one kernel. More would be slow to compile.
MOST_PARTS = 12
#: A longer expression would not fit in the registers beside a square that is being transposed.
MOST_TRANSPOSED_NODES = 8
#: Elements that are at most this far apart are loaded as whole vectors, and then shuffled.
MOST_SHUFFLED_STRIDE = 4
#: Rows of up to this many elements are computed a column at a time, and then interleaved.
MOST_INTERLEAVED = 4
#: In vectors: a row that is shorter wastes much of each cache line, or of the time to start it.
SHORT_ROW = 4
#: The times that each element of an operand must be used for a spread copy of it to pay.
WORTH_SPREADING = 64
#: Shorter vectors do not repay a transposed copy of a look-up's source.
WORTH_A_COPY = 8
#: Padding from a border has code for each cell that it adds to a row, up to this many.
MOST_BORDER_CELLS = 64
#: An index of up to this many nodes is cheap enough to compute for each vector.
SHORT_INDEX = 12
#: A look-up in packed weights is strided and so slower. That pays only for a large table.
LEAST_TIED_ELEMENTS = 1 << 16
#: Each task of a scatter reads all its indices. So it takes this many columns at least, and at
#: most this many tasks share a row.
SCATTER_COLUMNS = 64
SCATTER_MOST_PARTS = 8
#: The steps that a loop in the body of a general op is taken to have, to count its tasks.
TYPICAL_LOOP_STEPS = 16

# Sorting

#: A merge takes this many vectors of a run at a time. One would leave the CPU waiting for its chain
#: of comparisons, and more take more comparisons for each entry.
MERGED_VECTORS = 2
#: Top-k sorts when it has this many times k candidates. Fewer would sort too often.
CANDIDATES_PER_RESULT = 2
LEAST_CANDIDATES = 64
#: Sorting an element takes about as long as elementwise work on this many.
SORT_COST = 8

# Scans, compaction and searches

#: A scan across rows keeps the totals of this many columns in L1, and reads the rows in turn.
SCAN_COLUMNS = 1024
#: With fewer columns it would wait for those totals, so they stay in registers for this many rows.
SCAN_NARROW = 64
SCAN_NARROW_ROWS = 32
#: Finding the true ones among this many bools takes as long as an elementwise op on one element.
BOOLS_PER_ELEMENT = 2
#: Each run of a repeat writes at most this many elements in vain, to save a mispredicted branch.
REPEAT_MOST_USUAL = 32
#: A gather finds where a block of this many rows starts only once, since that takes divisions.
GATHER_ROWS = 16
#: The rows of a table are prefetched this many ahead, which covers the latency of main memory.
ROWS_LEAD = 16
#: The vectors of binary searches that hide the latency of each other's gathers.
SEARCH_VECTORS = 2

# Linear algebra

#: Up to this many rows and columns, a vector takes one element of several matrices. From here on,
#: blocks waste little on padding, and their products reuse what they load.
MOST_INTERLEAVED_SIDE = 16
#: A factorization updates the rest of its matrix after this many columns. A strip of as many rows
#: stays in L1.
PANEL_COLUMNS = 128
#: Up to this many right-hand sides, reading a triangular matrix for each beats copying it.
FEW_COLUMNS = 2
#: The vectors in a row of a tile. With eight rows, three take 24 of AVX-512's 32 registers.
MOST_STRIP_VECTORS = 3

# Fourier transforms

#: The butterflies that are unrolled for a dynamic length. The last one that fits is taken.
RUN_TIME_RADICES = (2, 3, 4, 5, 8)
#: Transforming an element takes about as long as elementwise work on this many.
FFT_COST = 4

# Planning

#: A longer body of a Linalg op runs as scalar code, which bounds the size of the vector code.
MOST_BODY_OPS = 4000
#: The same for the ops that its unrolled loops come to.
MOST_UNROLLED_OPS = 300
#: A loop in a body is unrolled into vector code if it has at most this many steps.
MOST_UNROLLED_STEPS = 8
#: Fewer bytes of quantized weights are widened at compile time, since they would save little.
LEAST_QUANTIZED_BYTES = 256
#: A constant that is computed at compile time has at most this many elements for each of its
#: operands': a word holds no more codes. A larger one, such as a mask, is computed in each call.
MOST_UNPACKING = 32
#: The longest table of positions that is spelled out, so that a gather from it is constant.
MOST_FOLDED_POSITIONS = 1 << 18
#: A broadcast constant of up to this many elements is spelled out in the file, which saves a step.
MOST_BROADCAST_ELEMENTS = 1024
#: The items among which the step that wrote a convolution's input is looked for. Looking through
#: all would make planning quadratic.
RELU_LOOK_BACK = 8
#: The same for an equal step that quantizes, as the queries, keys and values of a layer have.
QUANTIZE_LOOK_BACK = 64
#: The rows of a tied table that are compared at a time, while both copies are in the cache.
TIED_COMPARED_ROWS = 64
