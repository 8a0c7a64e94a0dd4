from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Protocol(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROTOCOL_UNSPECIFIED: _ClassVar[Protocol]
    PROTOCOL_VERSION: _ClassVar[Protocol]
PROTOCOL_UNSPECIFIED: Protocol
PROTOCOL_VERSION: Protocol

class DescribeRequest(_message.Message):
    __slots__ = ("protocol",)
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    def __init__(self, protocol: _Optional[int] = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("scenario_json",)
    SCENARIO_JSON_FIELD_NUMBER: _ClassVar[int]
    scenario_json: str
    def __init__(self, scenario_json: _Optional[str] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("type", "shape", "data")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[Tensor.Type]
        FLOAT32: _ClassVar[Tensor.Type]
        FLOAT64: _ClassVar[Tensor.Type]
        FLOAT16: _ClassVar[Tensor.Type]
        INT8: _ClassVar[Tensor.Type]
        INT16: _ClassVar[Tensor.Type]
        INT32: _ClassVar[Tensor.Type]
        INT64: _ClassVar[Tensor.Type]
        UINT8: _ClassVar[Tensor.Type]
        UINT16: _ClassVar[Tensor.Type]
        UINT32: _ClassVar[Tensor.Type]
        UINT64: _ClassVar[Tensor.Type]
        BOOL: _ClassVar[Tensor.Type]
    TYPE_UNSPECIFIED: Tensor.Type
    FLOAT32: Tensor.Type
    FLOAT64: Tensor.Type
    FLOAT16: Tensor.Type
    INT8: Tensor.Type
    INT16: Tensor.Type
    INT32: Tensor.Type
    INT64: Tensor.Type
    UINT8: Tensor.Type
    UINT16: Tensor.Type
    UINT32: Tensor.Type
    UINT64: Tensor.Type
    BOOL: Tensor.Type
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    type: Tensor.Type
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, type: _Optional[_Union[Tensor.Type, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("total_bytes", "data")
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    total_bytes: int
    data: bytes
    def __init__(self, total_bytes: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Uplink(_message.Message):
    __slots__ = ("epoch", "hello", "frame", "states", "error", "chunk", "holdings", "evaluated")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    HOLDINGS_FIELD_NUMBER: _ClassVar[int]
    EVALUATED_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    hello: Hello
    frame: Frame
    states: States
    error: NodeError
    chunk: Chunk
    holdings: Holdings
    evaluated: Evaluated
    def __init__(self, epoch: _Optional[int] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., frame: _Optional[_Union[Frame, _Mapping]] = ..., states: _Optional[_Union[States, _Mapping]] = ..., error: _Optional[_Union[NodeError, _Mapping]] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ..., holdings: _Optional[_Union[Holdings, _Mapping]] = ..., evaluated: _Optional[_Union[Evaluated, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol", "name", "fingerprint", "external", "relay_address")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    EXTERNAL_FIELD_NUMBER: _ClassVar[int]
    RELAY_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    name: str
    fingerprint: str
    external: External
    relay_address: str
    def __init__(self, protocol: _Optional[int] = ..., name: _Optional[str] = ..., fingerprint: _Optional[str] = ..., external: _Optional[_Union[External, _Mapping]] = ..., relay_address: _Optional[str] = ...) -> None: ...

class External(_message.Message):
    __slots__ = ("device", "samples")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    device: int
    samples: int
    def __init__(self, device: _Optional[int] = ..., samples: _Optional[int] = ...) -> None: ...

class Holdings(_message.Message):
    __slots__ = ("samples", "class_counts")
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    CLASS_COUNTS_FIELD_NUMBER: _ClassVar[int]
    samples: Tensor
    class_counts: Tensor
    def __init__(self, samples: _Optional[_Union[Tensor, _Mapping]] = ..., class_counts: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("uploads", "reports", "tensors")
    UPLOADS_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    uploads: _containers.RepeatedCompositeFieldContainer[Upload]
    reports: bytes
    tensors: _containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, uploads: _Optional[_Iterable[_Union[Upload, _Mapping]]] = ..., reports: _Optional[bytes] = ..., tensors: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ...) -> None: ...

class Upload(_message.Message):
    __slots__ = ("ticket", "device", "payload", "side")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    SIDE_FIELD_NUMBER: _ClassVar[int]
    ticket: int
    device: int
    payload: _containers.RepeatedCompositeFieldContainer[Tensor]
    side: Side
    def __init__(self, ticket: _Optional[int] = ..., device: _Optional[int] = ..., payload: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., side: _Optional[_Union[Side, _Mapping]] = ...) -> None: ...

class Side(_message.Message):
    __slots__ = ("scale", "processed", "loss", "label", "item")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    PROCESSED_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    scale: float
    processed: int
    loss: float
    label: int
    item: int
    def __init__(self, scale: _Optional[float] = ..., processed: _Optional[int] = ..., loss: _Optional[float] = ..., label: _Optional[int] = ..., item: _Optional[int] = ...) -> None: ...

class States(_message.Message):
    __slots__ = ("devices", "last")
    class Device(_message.Message):
        __slots__ = ("device", "arrays")
        class ArraysEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: Tensor
            def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
        DEVICE_FIELD_NUMBER: _ClassVar[int]
        ARRAYS_FIELD_NUMBER: _ClassVar[int]
        device: int
        arrays: _containers.MessageMap[str, Tensor]
        def __init__(self, device: _Optional[int] = ..., arrays: _Optional[_Mapping[str, Tensor]] = ...) -> None: ...
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedCompositeFieldContainer[States.Device]
    last: bool
    def __init__(self, devices: _Optional[_Iterable[_Union[States.Device, _Mapping]]] = ..., last: bool = ...) -> None: ...

class NodeError(_message.Message):
    __slots__ = ("message", "fatal")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FATAL_FIELD_NUMBER: _ClassVar[int]
    message: str
    fatal: bool
    def __init__(self, message: _Optional[str] = ..., fatal: bool = ...) -> None: ...

class Downlink(_message.Message):
    __slots__ = ("epoch", "welcome", "reset", "states", "orders", "permits", "save_states", "finish", "chunk", "evaluate")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    ORDERS_FIELD_NUMBER: _ClassVar[int]
    PERMITS_FIELD_NUMBER: _ClassVar[int]
    SAVE_STATES_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    EVALUATE_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    welcome: Welcome
    reset: Reset
    states: States
    orders: Orders
    permits: Permits
    save_states: SaveStates
    finish: Finish
    chunk: Chunk
    evaluate: Evaluate
    def __init__(self, epoch: _Optional[int] = ..., welcome: _Optional[_Union[Welcome, _Mapping]] = ..., reset: _Optional[_Union[Reset, _Mapping]] = ..., states: _Optional[_Union[States, _Mapping]] = ..., orders: _Optional[_Union[Orders, _Mapping]] = ..., permits: _Optional[_Union[Permits, _Mapping]] = ..., save_states: _Optional[_Union[SaveStates, _Mapping]] = ..., finish: _Optional[_Union[Finish, _Mapping]] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ..., evaluate: _Optional[_Union[Evaluate, _Mapping]] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ("devices",)
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    devices: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, devices: _Optional[_Iterable[int]] = ...) -> None: ...

class Reset(_message.Message):
    __slots__ = ("relay_address", "max_message_bytes", "other_relays", "any_device", "evaluates")
    RELAY_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    OTHER_RELAYS_FIELD_NUMBER: _ClassVar[int]
    ANY_DEVICE_FIELD_NUMBER: _ClassVar[int]
    EVALUATES_FIELD_NUMBER: _ClassVar[int]
    relay_address: str
    max_message_bytes: int
    other_relays: _containers.RepeatedScalarFieldContainer[str]
    any_device: bool
    evaluates: bool
    def __init__(self, relay_address: _Optional[str] = ..., max_message_bytes: _Optional[int] = ..., other_relays: _Optional[_Iterable[str]] = ..., any_device: bool = ..., evaluates: bool = ...) -> None: ...

class Orders(_message.Message):
    __slots__ = ("task", "grants", "unheard", "grant_rows")
    TASK_FIELD_NUMBER: _ClassVar[int]
    GRANTS_FIELD_NUMBER: _ClassVar[int]
    UNHEARD_FIELD_NUMBER: _ClassVar[int]
    GRANT_ROWS_FIELD_NUMBER: _ClassVar[int]
    task: Task
    grants: _containers.RepeatedCompositeFieldContainer[Grant]
    unheard: _containers.RepeatedScalarFieldContainer[int]
    grant_rows: bytes
    def __init__(self, task: _Optional[_Union[Task, _Mapping]] = ..., grants: _Optional[_Iterable[_Union[Grant, _Mapping]]] = ..., unheard: _Optional[_Iterable[int]] = ..., grant_rows: _Optional[bytes] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("kind", "round", "steps", "weights", "extras", "report_loss", "older_weights")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[Task.Kind]
        UPDATE: _ClassVar[Task.Kind]
        GRADIENT: _ClassVar[Task.Kind]
        SAMPLE: _ClassVar[Task.Kind]
    KIND_UNSPECIFIED: Task.Kind
    UPDATE: Task.Kind
    GRADIENT: Task.Kind
    SAMPLE: Task.Kind
    class ExtrasEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class OlderWeightsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Tensor
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIELD_NUMBER: _ClassVar[int]
    REPORT_LOSS_FIELD_NUMBER: _ClassVar[int]
    OLDER_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    kind: Task.Kind
    round: int
    steps: int
    weights: Tensor
    extras: _containers.MessageMap[str, Tensor]
    report_loss: bool
    older_weights: _containers.MessageMap[int, Tensor]
    def __init__(self, kind: _Optional[_Union[Task.Kind, str]] = ..., round: _Optional[int] = ..., steps: _Optional[int] = ..., weights: _Optional[_Union[Tensor, _Mapping]] = ..., extras: _Optional[_Mapping[str, Tensor]] = ..., report_loss: bool = ..., older_weights: _Optional[_Mapping[int, Tensor]] = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("ticket", "device", "via_uav", "side_only", "more", "values", "item", "label", "power_w", "round", "station")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    VIA_UAV_FIELD_NUMBER: _ClassVar[int]
    SIDE_ONLY_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    POWER_W_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    STATION_FIELD_NUMBER: _ClassVar[int]
    ticket: int
    device: int
    via_uav: bool
    side_only: bool
    more: bool
    values: int
    item: int
    label: int
    power_w: float
    round: int
    station: int
    def __init__(self, ticket: _Optional[int] = ..., device: _Optional[int] = ..., via_uav: bool = ..., side_only: bool = ..., more: bool = ..., values: _Optional[int] = ..., item: _Optional[int] = ..., label: _Optional[int] = ..., power_w: _Optional[float] = ..., round: _Optional[int] = ..., station: _Optional[int] = ...) -> None: ...

class Permits(_message.Message):
    __slots__ = ("grant_rows", "sessions")
    GRANT_ROWS_FIELD_NUMBER: _ClassVar[int]
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    grant_rows: bytes
    sessions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, grant_rows: _Optional[bytes] = ..., sessions: _Optional[_Iterable[str]] = ...) -> None: ...

class Evaluate(_message.Message):
    __slots__ = ("weights", "first_slab", "end_slab", "with_scores", "round")
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    FIRST_SLAB_FIELD_NUMBER: _ClassVar[int]
    END_SLAB_FIELD_NUMBER: _ClassVar[int]
    WITH_SCORES_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    weights: Tensor
    first_slab: int
    end_slab: int
    with_scores: bool
    round: int
    def __init__(self, weights: _Optional[_Union[Tensor, _Mapping]] = ..., first_slab: _Optional[int] = ..., end_slab: _Optional[int] = ..., with_scores: bool = ..., round: _Optional[int] = ...) -> None: ...

class Evaluated(_message.Message):
    __slots__ = ("arrays",)
    class ArraysEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    arrays: _containers.MessageMap[str, Tensor]
    def __init__(self, arrays: _Optional[_Mapping[str, Tensor]] = ...) -> None: ...

class SaveStates(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Finish(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
