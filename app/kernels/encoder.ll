; Encodes the same launches into several command buffers. It is the loop of native.py's `submit`,
; in LLVM's language, so that it can run without Python's interpreter lock.

%Launch = type { ptr, ptr, i32, i32, i32 }  ; pipeline, bind group, grid

declare ptr @wgpuDeviceCreateCommandEncoder(ptr, ptr)
declare ptr @wgpuCommandEncoderBeginComputePass(ptr, ptr)
declare void @wgpuComputePassEncoderSetPipeline(ptr, ptr)
declare void @wgpuComputePassEncoderSetBindGroup(ptr, i32, ptr, i64, ptr)
declare void @wgpuComputePassEncoderDispatchWorkgroups(ptr, i32, i32, i32)
declare void @wgpuComputePassEncoderEnd(ptr)
declare void @wgpuComputePassEncoderRelease(ptr)
declare ptr @wgpuCommandEncoderFinish(ptr, ptr)
declare void @wgpuCommandEncoderRelease(ptr)

; Both counts are at least 1.
define void @encode(ptr %device, ptr %launches, i64 %launch_count, ptr %buffers, i64 %buffer_count) {
start:
  br label %begin_buffer

begin_buffer:
  %buffer = phi i64 [ 0, %start ], [ %next_buffer, %finish_buffer ]
  %encoder = call ptr @wgpuDeviceCreateCommandEncoder(ptr %device, ptr null)
  %pass = call ptr @wgpuCommandEncoderBeginComputePass(ptr %encoder, ptr null)
  br label %add_launch

add_launch:
  %index = phi i64 [ 0, %begin_buffer ], [ %next_index, %add_launch ]
  %launch_at = getelementptr %Launch, ptr %launches, i64 %index
  %launch = load %Launch, ptr %launch_at
  %pipeline = extractvalue %Launch %launch, 0
  %bind_group = extractvalue %Launch %launch, 1
  %x = extractvalue %Launch %launch, 2
  %y = extractvalue %Launch %launch, 3
  %z = extractvalue %Launch %launch, 4
  call void @wgpuComputePassEncoderSetPipeline(ptr %pass, ptr %pipeline)
  call void @wgpuComputePassEncoderSetBindGroup(ptr %pass, i32 0, ptr %bind_group, i64 0, ptr null)
  call void @wgpuComputePassEncoderDispatchWorkgroups(ptr %pass, i32 %x, i32 %y, i32 %z)
  %next_index = add i64 %index, 1
  %more_launches = icmp ult i64 %next_index, %launch_count
  br i1 %more_launches, label %add_launch, label %finish_buffer

finish_buffer:
  call void @wgpuComputePassEncoderEnd(ptr %pass)
  call void @wgpuComputePassEncoderRelease(ptr %pass)
  %commands = call ptr @wgpuCommandEncoderFinish(ptr %encoder, ptr null)
  call void @wgpuCommandEncoderRelease(ptr %encoder)
  %buffer_at = getelementptr ptr, ptr %buffers, i64 %buffer
  store ptr %commands, ptr %buffer_at
  %next_buffer = add i64 %buffer, 1
  %more_buffers = icmp ult i64 %next_buffer, %buffer_count
  br i1 %more_buffers, label %begin_buffer, label %done

done:
  ret void
}
