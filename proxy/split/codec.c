/* zstd, one bounded frame at a time. */
#include "operation.h"

#include <zstd.h>

enum { LEVEL = 3 };

struct codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
};

static struct codec *codec_of(struct splitter *splitter) {
    if (!splitter->codec) {
        splitter->codec = mem_zalloc(sizeof *splitter->codec);
        *splitter->codec = (struct codec){ZSTD_createCCtx(), ZSTD_createDCtx()};
        assert(splitter->codec->compressor && splitter->codec->decompressor);
    }
    return splitter->codec;
}

void codec_free(struct codec *codec) {
    if (!codec)
        return;
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    free(codec);
}

struct slice codec_compress(struct splitter *splitter, struct span bytes) {
    struct block *block = block_new(ZSTD_compressBound(bytes.len));
    block->used = ZSTD_compressCCtx(codec_of(splitter)->compressor, block->data, block->capacity,
                                    bytes.data, bytes.len, LEVEL);
    assert(!ZSTD_isError(block->used));
    return (struct slice){{block->data, block->used}, block};
}

int64_t codec_frame_size(struct span frames) {
    unsigned long long size = ZSTD_getFrameContentSize(frames.data, frames.len);
    return size > 0 && size <= TURN_BYTES ? (int64_t)size : -1;
}

bool codec_take_frame(struct splitter *splitter, struct span *frames, struct slice *content) {
    struct span frame = {frames->data, ZSTD_findFrameCompressedSize(frames->data, frames->len)};
    int64_t size = codec_frame_size(*frames);
    if (ZSTD_isError(frame.len) || size < 0)
        return false;
    *frames = span_from(*frames, frame.len);
    if (!content)
        return true;
    struct block *block = block_new((size_t)size);
    block->used = block->capacity;
    *content = (struct slice){{block->data, block->used}, block};
    return ZSTD_decompressDCtx(codec_of(splitter)->decompressor, block->data, block->capacity,
                               frame.data, frame.len) == block->used;
}
