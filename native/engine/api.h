/* The AND-XOR engine: it expands each instruction into gates, which a driver garbles, evaluates or
 * computes in the clear.
 *
 * An operand is bit-sliced. Bit i of lane k is the cell at offset + i * stride + k of its frame,
 * so one gate of a circuit covers a contiguous plane of lanes. Operand 0 is the result. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Operand flags. Bits above an operand's width read as zero, or as its top bit if signed. */
#define HK_SIGNED 1
#define HK_BROADCAST 2

/* Left to the host: elements from y on of the declared input or output x. */
#define HK_INPUT 16
#define HK_OUTPUT 17
/* The literal holds the bits, plane after plane. */
#define HK_CONSTANT 18
/* The literal holds a pair of int32 for each lane moved: the steps to the next lane written and to
 * the next lane read. The result has x lanes, and the source y. */
#define HK_GATHER 19
/* Order lane k of operand 0 and lane k ^ x of operand 1, which has y lanes. The literal lists the
 * planes of the key as uint16, lowest first. */
#define HK_EXCHANGE 20
#define HK_KEY_INVERTED 0x8000
/* Shifts right by y, read as signed. */
#define HK_COPY 21
#define HK_NOT 22
#define HK_AND 23
#define HK_OR 24
#define HK_XOR 25
#define HK_ADD 26
#define HK_SUBTRACT 27
#define HK_MULTIPLY 28
/* Unsigned. The result is the quotient in its low half and the remainder in its high half. */
#define HK_DIVIDE 29
/* These three read x bits of their operands. */
#define HK_LESS 30
#define HK_EQUAL 31
#define HK_POPCOUNT 32
#define HK_COMPARE_SIGNED 1
#define HK_COMPARE_NEGATED 2
/* Operand 2 where operand 1 is set, and operand 3 elsewhere. */
#define HK_SELECT 33
/* Runs x gates from gate y of the plan's table; the literal is a uint32, how many wires they use. */
#define HK_CIRCUIT 34
/* Only the cleartext driver heeds this. It hands the instruction to the host if operand 0, signed if
 * x is odd, cannot hold the exact result of opcode x / 2 on the other two. y is the host's own. */
#define HK_WATCH 35

#define HK_GATE_XOR 0
#define HK_GATE_AND 1
#define HK_GATE_NOT 2
#define HK_GATE_CONSTANT 3
/* From plane a of operand 1 to a wire, and from wire a to a plane of the result. */
#define HK_GATE_LOAD 4
#define HK_GATE_STORE 5
typedef struct {
    uint32_t kind, a, b, out;
} hk_circuit_gate;

#define HK_MAX_WIDTH 16384
#define HK_MAX_WIRES 65536

#define HK_DRIVER_CLEAR 0
#define HK_DRIVER_GARBLER 1
#define HK_DRIVER_EVALUATOR 2

/* Takes over the garbler's buffer, with `size` bytes in it. Returns the next, or NULL on failure. */
typedef uint8_t *(*hk_send_tables)(size_t size);
/* Receives from 1 to `size` bytes. Returns how many, or 0 on failure. */
typedef size_t (*hk_receive_tables)(uint8_t *tables, size_t size);
#define HK_LEAST_TABLE_BYTES 8192

typedef struct {
    int driver;
    uint8_t delta[16], seed[16];
    uint64_t first_gate;
    hk_send_tables send_tables;
    hk_receive_tables receive_tables;
    /* The evaluator's one buffer, or the garbler's first. */
    uint8_t *tables;
    size_t table_bytes;
    uint8_t *memory;
    size_t page_cells;
    struct hk_swap *swap;
    const hk_circuit_gate *circuit_gates;
    size_t circuit_gate_count;
} hk_engine_setup;

typedef struct {
    const struct hk_instruction *instructions;
    const uint8_t *literals;
    size_t count, literal_size, next, next_literal;
} hk_program;

/* What hk_engine_run returns; or else an error of the swap file, which is positive. */
#define HK_RUN_FINISHED 0
#define HK_RUN_NEEDS_HOST 200000
#define HK_RUN_INVALID 200001
#define HK_RUN_STOPPED 200002

typedef struct hk_engine hk_engine;
hk_engine *hk_engine_new(const hk_engine_setup *setup);
void hk_engine_free(hk_engine *engine);
/* Run from `program->next`. An instruction for the host is checked and stepped over: its operand
 * is then known to be `lanes * width` contiguous cells within its frame. */
int hk_engine_run(hk_engine *engine, hk_program *program);
/* Send the tables that the garbler still holds. Returns HK_RUN_FINISHED or HK_RUN_STOPPED. */
int hk_engine_flush(hk_engine *engine);
/* Flip the value of each label whose bit is set. Only the evaluator's labels stay as they are. */
void hk_engine_flip(const hk_engine *engine, uint8_t *labels, const uint8_t *bits, size_t count);
/* These two may be called from any thread. */
void hk_engine_stop(hk_engine *engine);
uint64_t hk_engine_and_gates(const hk_engine *engine);
